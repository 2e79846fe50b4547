#!lua
-- Wakes a stub. Given all its entries, it makes the log whole again.
local log, head, overview = unpack(ARGV, 1, 3)
local take_list = lists_after(3)
local checkpoint, entries, ids = take_list()[1], take_list(), take_list()

if call('EXISTS', log .. '/stub') == 0 or call('GET', log .. '/head') ~= head then return end
wake(log)
call('MSET', log .. '/overview', overview, log .. '/confirmed', (cursor_of(head)))
call('ZADD', shard_of(log) .. 'resting', now(), log)
if #entries > 0 then
  call('DEL', log .. '/base')
  call_with('RPUSH', log .. '/entries', entries)
  call_with('HSET', log .. '/ids', ids)
  if checkpoint then call('SET', log .. '/checkpoint', checkpoint) end
end
