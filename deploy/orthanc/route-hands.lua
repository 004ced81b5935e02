-- Forward each new radiograph to the modality named "boneage" in Orthanc's settings:
--   "DicomModalities": { "boneage": ["BONEAGE", "127.0.0.1", 11112] },
--   "LuaScripts": ["/etc/orthanc/route-hands.lua"]
-- The node picks out the hands. Its results are SR and OT, so they are not forwarded again.
function OnStoredInstance(instanceId, tags, metadata, origin)
   if tags['Modality'] == 'CR' or tags['Modality'] == 'DX' then
      SendToModality(instanceId, 'boneage')
   end
end
