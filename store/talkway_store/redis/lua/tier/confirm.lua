#!lua flags=allow-oom
-- Takes a count of logs, and two lists for each: its name, the head that the archive has, the stamp
-- and the time of its last activity; and the names of the blobs that the archive has dealt with.
local function forget_up_to(key, seq)
  local notes = call('HGETALL', key)
  for i = 1, #notes, 2 do
    if tonumber(string.match(notes[i + 1], '^%d+')) <= seq then call('HDEL', key, notes[i]) end
  end
end

local function confirm(log, archived, stamp, active_at, blobs)
  local shard, seq = shard_of(log), cursor_of(archived)
  local head, stamp_now = unpack(call('MGET', log .. '/head', log .. '/stamp'))
  call('DEL', log .. '/held')
  if not stamp_now or not holds(log, cursor_of(archived)) then return end
  call_with('HDEL', log .. '/blobs', blobs)
  call_with('SREM', log .. '/dropped', blobs)
  if seq > 0 then call('SET', log .. '/confirmed', seq) end

  local is_current = stamp == stamp_now and (archived == (head or EMPTY) or head == 'deleted')
  if is_current and call('EXISTS', log .. '/blobs', log .. '/dropped') == 0 then
    call('UNLINK', log .. '/stamp', log .. '/new-ids', log .. '/rewrites')
    call('ZREM', shard .. 'behind', log)
    if seq > 0 then call('ZADD', shard .. 'resting', math.min(active_at, now()), log) end
  else
    forget_up_to(log .. '/new-ids', seq)
    forget_up_to(log .. '/rewrites', seq)
    call('ZADD', shard .. 'behind', now(), log)
  end
end

local take_list = lists_after(1)
for _ = 1, tonumber(ARGV[1]) do
  local log, archived, stamp, active_at = unpack(take_list())
  confirm(log, archived, stamp, tonumber(active_at), take_list())
end
return {}
