#!lua flags=no-writes
-- Returns the time, then the oldest due members of one schedule in each shard, with their times.
local schedule, limit, reply = ARGV[1], ARGV[2], { now() }
for i = 3, #ARGV do
  local due = call(
    'ZRANGE', ARGV[i] .. schedule, '-inf', reply[1], 'BYSCORE', 'LIMIT', 0, limit, 'WITHSCORES')
  for j = 1, #due, 2 do reply[#reply + 1] = { tonumber(due[j + 1]), due[j] } end
end
return reply
