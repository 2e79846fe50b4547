#!lua
-- Stores one piece for each of many logs, at the cost of one command each.
-- Takes the node, then for each: the log, the expected mark, the next mark, the piece, and a cursor
-- that the log must hold.
-- Returns for each the head's seq if it was stored, or else its head and mark.
local node, count = ARGV[1], (#ARGV - 1) / 5

local function continues(log, head, after)
  return head == after or holds(log, cursor_of(after))
end

local keys = {}
for i = 1, count do
  local log = ARGV[5 * i - 3]
  keys[3 * i - 2], keys[3 * i - 1], keys[3 * i] = log .. '/head', log .. '/mark', log .. '/reserved'
end
local found = call('MGET', unpack(keys))

local outcomes, logs, positions, marks, written = {}, {}, {}, {}, {}
for i = 1, count do
  local log, head, holder = ARGV[5 * i - 3], found[3 * i - 2], found[3 * i]
  local mark = written[log] or found[3 * i - 1]
  local is_next = mark == ARGV[5 * i - 2] and continues(log, head, ARGV[5 * i + 1])
  if is_next and (not holder or holder == node) then
    call('RPUSH', log .. '/pieces', ARGV[5 * i])
    local n = #logs + 1
    logs[n], positions[n], written[log] = log, i, ARGV[5 * i - 1]
    marks[2 * n - 1], marks[2 * n] = keys[3 * i - 1], ARGV[5 * i - 1]
    outcomes[i] = tonumber(string.match(head, '^%d+'))
  else
    outcomes[i] = { head, mark }
  end
end

if #logs > 0 then
  call('MSET', unpack(marks))
  spread(node, logs, function(n)
    local i = positions[n]
    return news('p', logs[n], found[3 * i - 2], ARGV[5 * i - 1], ARGV[5 * i])
  end)
end
return outcomes
