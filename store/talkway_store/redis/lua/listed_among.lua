#!lua flags=allow-oom
-- The highest members below a bound of one shard's list, of those with these ids or prefixes.
-- Returns them, and the bound to go on from if it stopped short to let other calls in.
local logs, list_name, index_name, top, limit = unpack(ARGV, 1, 5)
local shard = shard_of(logs)
local list, index = shard .. list_name, shard .. index_name
local SLICE, SCORE_DIGITS = 500, 16

local ranges, ids, prefixes = {}, {}, {}
for i = 6, #ARGV do
  local prefix = string.match(ARGV[i], '^(.*)%*$')
  if prefix then
    prefixes[#prefix] = prefixes[#prefix] or {}
    prefixes[#prefix][prefix] = true
  else
    ids[ARGV[i]] = true
  end
  ranges[#ranges + 1] = { '[' .. (prefix or ARGV[i]), '[' .. (prefix and prefix .. '~' or ARGV[i]) }
end

local function listing_of(log)
  local listings = read_stub(log) or {}
  for i = 1, #listings, 2 do
    if listings[i] == list_name then return listings[i + 1] end
  end
  return call('HGET', log .. '/listings', list_name)
end

-- With few matches, the index of ids finds them. The caller applies the bound and the limit.
local function from_index()
  local members = {}
  for _, range in ipairs(ranges) do
    local found = call('ZRANGE', index, range[1], range[2], 'BYLEX', 'LIMIT', 0, SLICE + 1)
    if #members + #found > SLICE then return nil end
    for _, id in ipairs(found) do
      members[#members + 1] = listing_of(logs .. id)
    end
  end
  return members
end

local function matches(id)
  for length, wanted in pairs(prefixes) do
    if wanted[string.sub(id, 1, length)] then return true end
  end
  return ids[id]
end

-- An append by release 0.1 takes its log out of the index, so the scan puts it back.
local is_indexed = call('ZCARD', index) == call('ZCARD', list)
local members = is_indexed and from_index()
if members then return { members } end

members = {}
local slice = call('ZRANGE', list, top, '-', 'BYLEX', 'REV', 'LIMIT', 0, SLICE)
for _, member in ipairs(slice) do
  local id = string.sub(member, SCORE_DIGITS + 1)
  if not is_indexed and call('ZADD', index, 0, id) == 1 then
    call('HSET', logs .. id .. '/listings', index_name, id)
  end
  if matches(id) then members[#members + 1] = member end
  if #members == tonumber(limit) then return { members } end
end
return { members, slice[SLICE] }
