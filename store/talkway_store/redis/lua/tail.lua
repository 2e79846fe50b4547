#!lua flags=no-writes
-- One look at a log: its head, what follows the reader's cursor, the open draft, some ids,
-- and what has left.
local log, seq, tag, readers_mark = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4]
local max_entries, max_bytes = tonumber(ARGV[5]), tonumber(ARGV[6])

local head, mark = unpack(call('MGET', log .. '/head', log .. '/mark'))
local current = (head or EMPTY) == ARGV[2] .. ' ' .. tag
local continues = current or holds(log, seq, tag)
local entries, pieces, ids = {}, {}, {}
if continues and not current then entries = page(log, seq + 1, max_entries, 1, max_bytes) end
if mark and mark ~= readers_mark then pieces = call('LRANGE', log .. '/pieces', 0, -1) end
for i = 7, #ARGV do ids[i - 6] = call('HGET', log .. '/ids', ARGV[i]) end
return { head, mark, continues and 1 or 0, entries, pieces, ids, lower_of(log, seq) }
