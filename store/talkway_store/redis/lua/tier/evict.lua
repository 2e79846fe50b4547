#!lua flags=allow-oom
-- Takes how long a log must have rested, then each log with the head that the archive has.
local rested_before = now() - ARGV[1]

local function evict(log, archived)
  local resting = shard_of(log) .. 'resting'
  local since = call('ZSCORE', resting, log)
  call('DEL', log .. '/held')
  if not since or tonumber(since) > rested_before then return end
  call('ZREM', resting, log)
  -- The next confirmation puts a log that is in use back on the schedule.
  if call('EXISTS', log .. '/stamp', log .. '/mark', log .. '/stub') > 0 then return end
  if call('GET', log .. '/head') ~= archived or call('EXISTS', log .. '/blobs') == 1 then
    return note_log(log)
  end
  write_stub(log, call('HGETALL', log .. '/listings'), call('HGETALL', log .. '/deadlines'),
    call('GET', log .. '/overview'))
  for _, part in ipairs({
    'entries', 'ids', 'checkpoint', 'overview', 'listings', 'deadlines', 'base', 'confirmed',
  }) do
    call('UNLINK', log .. '/' .. part)
  end
end

for i = 2, #ARGV, 2 do evict(ARGV[i], ARGV[i + 1]) end
return {}
