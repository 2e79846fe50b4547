#!lua flags=no-writes
-- A range of entries, from one of its ends. Returns the seq of that end, the entries, and what has
-- left. Any more arguments are a `Cut`.
local log, max_bytes, step = ARGV[1], tonumber(ARGV[4]), tonumber(ARGV[5])
local lower = lower_of(log, ARGV[2] - 1)
local base = cursor_of(lower[1])
local first = math.max(tonumber(ARGV[2]), base + 1)
local last = math.min(tonumber(ARGV[3]), base + call('LLEN', log .. '/entries'))
if first > last then return { 0, {}, lower } end

local LONG_BYTES = 4096
local function cut(entry)
  if #entry < LONG_BYTES then return entry end
  local _, ends_at = string.find(entry, ARGV[6], 1, true)
  if not ends_at then return entry end
  for i = 7, #ARGV do
    if string.find(entry, ARGV[i], ends_at, true) then return entry end
  end
  return string.sub(entry, 1, ends_at)
end

local start = step > 0 and first or last
return { start, page(log, start, last - first + 1, step, max_bytes, ARGV[6] and cut), lower }
