-- Forward each new radiograph to boneage, and try again if the node was down. In Orthanc's settings:
--   "DicomModalities": { "boneage": ["BONEAGE", "127.0.0.1", 11112] },
--   "LuaScripts": ["/etc/orthanc/route-hands.lua"],
--   "JobsHistorySize": 10000,
--   "LuaHeartBeatPeriod": 30
-- A failed transfer can be retried only while it is in the jobs' history. Orthanc before 1.11.1 has
-- no heartbeat, and retries when it starts and whenever another object arrives.
-- The node picks out the hands. Its results are SR and OT, so they are not forwarded again.
-- Orthanc only stores a rejection note. For one of the node's, this deletes the objects that it
-- names, if they are the node's own. Anyone else's is forwarded.

local TITLE = 'BONEAGE'
local LEAST_SECONDS_BETWEEN_RETRIES = 5
local failed, last_retry = {}, 0

function OnJobFailure(id)
   local job = ParseJson(RestApiGet('/jobs/' .. id) or '{}')
   if job['State'] == 'Failure' and job['Content']['RemoteAet'] == TITLE then
      failed[id] = true
   end
end

function OnHeartBeat()
   if next(failed) and os.time() - last_retry >= LEAST_SECONDS_BETWEEN_RETRIES then
      for id in pairs(failed) do
         RestApiPost('/jobs/' .. id .. '/resubmit', '')
      end
      failed, last_retry = {}, os.time()
   end
end

function Initialize()
   for _, id in ipairs(ParseJson(RestApiGet('/jobs'))) do
      OnJobFailure(id)
   end
   OnHeartBeat()
end

local function is_ours(tags)
   return tags['Manufacturer'] == 'boneage' and tags['ManufacturerModelName'] == 'boneage'
end

local function delete_rejected(note)
   for _, item in ipairs(note['ContentSequence'] or {}) do
      for _, named in ipairs(item['ReferencedSOPSequence'] or {}) do
         local found = RestApiPost('/tools/lookup', named['ReferencedSOPInstanceUID'])
         for _, each in ipairs(ParseJson(found or '[]')) do
            local tags = each['Type'] == 'Instance' and RestApiGet(each['Path'] .. '/simplified-tags')
            if tags and is_ours(ParseJson(tags)) then
               RestApiDelete(each['Path'])
            end
         end
      end
   end
end

function OnStoredInstance(instance, tags)
   OnHeartBeat()
   if tags['Modality'] == 'KO' and is_ours(tags) then
      delete_rejected(tags)
   elseif tags['Modality'] == 'CR' or tags['Modality'] == 'DX' or tags['Modality'] == 'KO' then
      -- Unlike SendToModality, this makes a job that shows its failure.
      RestApiPost('/modalities/boneage/store',
                  DumpJson({ Resources = { instance }, Synchronous = false }))
   end
end
