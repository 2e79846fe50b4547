#!lua flags=allow-oom
-- Takes each job, a log and a name, if it is still due. Returns its payload and attempt, or nil.
local time, taken = now(), {}
for i = 2, #ARGV, 2 do
  local log, name = ARGV[i], ARGV[i + 1]
  local schedule, member = shard_of(log) .. 'jobs', log .. '/' .. name
  local at = call('ZSCORE', schedule, member)
  taken[i / 2] = false
  if at and tonumber(at) <= time then
    call('ZADD', schedule, time + ARGV[1], member)
    taken[i / 2] = { call('HGET', log .. '/jobs', name), call('HINCRBY', log .. '/attempts', name, 1) }
  end
end
return taken
