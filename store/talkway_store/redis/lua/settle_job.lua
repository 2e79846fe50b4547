#!lua flags=allow-oom
-- Finishes a job. Given an attempt and a delay, retries it instead, unless it was taken again.
local log, name, payload, attempt, after_ms = unpack(ARGV)
if call('HGET', log .. '/jobs', name) ~= payload then return end -- Finished or replaced.
local schedule, member = shard_of(log) .. 'jobs', log .. '/' .. name
if not attempt then
  call('ZREM', schedule, member)
  call('HDEL', log .. '/jobs', name)
  call('HDEL', log .. '/attempts', name)
  note_log(log)
elseif call('HGET', log .. '/attempts', name) == attempt then
  call('ZADD', schedule, now() + after_ms, member)
end
