#!lua flags=no-writes
-- A range of entries, from one of its ends. Returns the seq of that end, and the entries.
local log, first, max_bytes, step = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[4]), tonumber(ARGV[5])
local last = math.min(tonumber(ARGV[3]), call('LLEN', log .. '/entries'))
if first > last then return { 0, {} } end
local start = step > 0 and first or last
return { start, page(log, start, last - first + 1, step, max_bytes) }
