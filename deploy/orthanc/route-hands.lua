-- Forward each new radiograph to boneage, and try again if the node was down. In Orthanc's settings:
--   "DicomModalities": { "boneage": ["BONEAGE", "127.0.0.1", 11112] },
--   "LuaScripts": ["/etc/orthanc/route-hands.lua"],
--   "JobsHistorySize": 10000,
--   "LuaHeartBeatPeriod": 30
-- A failed transfer can be retried only while it is in the jobs' history. Orthanc before 1.11.1 has
-- no heartbeat, and retries when it starts and whenever another object arrives.
-- The node picks out the hands. Its results are SR and OT, so they are not forwarded again.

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

function OnStoredInstance(instance, tags)
   OnHeartBeat()
   if tags['Modality'] == 'CR' or tags['Modality'] == 'DX' then
      -- Unlike SendToModality, this makes a job that shows its failure.
      RestApiPost('/modalities/boneage/store',
                  DumpJson({ Resources = { instance }, Synchronous = false }))
   end
end
