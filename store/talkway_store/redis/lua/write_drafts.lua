#!lua
-- Stores one piece for each of many logs, at the cost of one command each.
-- Takes the node, then for each: the log, the expected mark, the next mark and the piece.
-- Returns for each the head's seq if it was stored, or else its head and mark.
local node, count = ARGV[1], (#ARGV - 1) / 4

local keys = {}
for i = 1, count do
  local log = ARGV[4 * i - 2]
  keys[3 * i - 2], keys[3 * i - 1], keys[3 * i] = log .. '/head', log .. '/mark', log .. '/reserved'
end
local found = call('MGET', unpack(keys))

local outcomes, logs, positions, marks, written = {}, {}, {}, {}, {}
for i = 1, count do
  local log, head, holder = ARGV[4 * i - 2], found[3 * i - 2], found[3 * i]
  local mark = written[log] or found[3 * i - 1]
  if mark == ARGV[4 * i - 1] and (not holder or holder == node) then
    call('RPUSH', log .. '/pieces', ARGV[4 * i + 1])
    local n = #logs + 1
    logs[n], positions[n], written[log] = log, i, ARGV[4 * i]
    marks[2 * n - 1], marks[2 * n] = keys[3 * i - 1], ARGV[4 * i]
    outcomes[i] = tonumber(string.match(head, '^%d+'))
  else
    outcomes[i] = { head, mark }
  end
end

if #logs > 0 then
  call('MSET', unpack(marks))
  spread(node, logs, function(n)
    local i = positions[n]
    return news('p', logs[n], found[3 * i - 2], ARGV[4 * i], ARGV[4 * i + 1])
  end)
end
return outcomes
