#!lua flags=no-writes
-- A range of entries, from one of its ends. Returns the seq of that end, the entries, and what has
-- left.
local log, max_bytes, step = ARGV[1], tonumber(ARGV[4]), tonumber(ARGV[5])
local lower = lower_of(log, ARGV[2] - 1)
local base = cursor_of(lower[1])
local first = math.max(tonumber(ARGV[2]), base + 1)
local last = math.min(tonumber(ARGV[3]), base + call('LLEN', log .. '/entries'))
if first > last then return { 0, {}, lower } end
local start = step > 0 and first or last
return { start, page(log, start, last - first + 1, step, max_bytes), lower }
