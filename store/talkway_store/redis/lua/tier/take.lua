#!lua flags=allow-oom
-- Takes logs that have been on one schedule for `age` and that nobody holds, from these shards.
-- Returns them after the age of the oldest on the schedule, held or not.
local schedule, age, limit, hold_ms = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4]
local MOST_HELD = 512
local time, taken = now(), { 0 }
for i = 5, #ARGV do
  local count = #taken > limit and 1 or limit + MOST_HELD
  local due = call(
    'ZRANGE', ARGV[i] .. schedule, '-inf', time - age, 'BYSCORE', 'LIMIT', 0, count, 'WITHSCORES')
  taken[1] = math.max(taken[1], time - (due[2] or time))
  for j = 1, #due, 2 do
    if #taken > limit then break end
    if call('SET', due[j] .. '/held', '', 'NX', 'PX', hold_ms) then taken[#taken + 1] = due[j] end
  end
end
return taken
