#!lua flags=no-writes
-- Single entries, whose seqs ascend. Returns each or an empty text, and what has left.
local log, entries = ARGV[1], {}
local lower = lower_of(log, ARGV[2] - 1)
local base = cursor_of(lower[1])
for i = 2, #ARGV do
  local place = ARGV[i] - base - 1
  entries[i - 1] = place >= 0 and call('LINDEX', log .. '/entries', place) or ''
end
return { entries, lower }
