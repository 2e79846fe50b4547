#!lua
-- Checks an append's conditions, then writes all of it and tells the watchers. Returns 1, 0 or
-- ARCHIVED.
local log, node, tenant, expected, tag, expected_mark, next_mark, reserve_ms, overview =
  unpack(ARGV, 1, 9)
local take_list = lists_after(9)
local checkpoint, new_ids, due = take_list()[1], take_list(), take_list()
local entries, ids = take_list(), take_list()
local rewrites, dropped_blobs, deadlines, jobs = take_list(), take_list(), take_list(), take_list()
local listings, announcements, amounts = take_list(), take_list(), take_list()

local MAX_NEWS_BYTES = 65536
local shard, closes = shard_of(log), expected_mark ~= ''
local seq, expected_tag = cursor_of(expected)
local base = cursor_of(base_of(log))

-- Conditions

local head, mark, holder = unpack(call('MGET', log .. '/head', log .. '/mark', log .. '/reserved'))
if seq < base or (base > 0 and call('EXISTS', log .. '/stub') == 1) then return ARCHIVED end
local moved = (head or EMPTY) ~= expected
if moved and holds(log, seq + 1, tag) and holds(log, seq, expected_tag) then
  return 1 -- This very append has landed before.
end
if head == 'deleted' or (holder and holder ~= node) then return 0 end
if moved or (closes and (mark or EMPTY) ~= expected_mark) then
  if head and tonumber(reserve_ms) > 0 then call('SET', log .. '/reserved', node, 'PX', reserve_ms) end
  return 0
end
for _, id in ipairs(new_ids) do
  if base > 0 or call('HEXISTS', log .. '/ids', id) == 1 then return 0 end
end
for _, name in ipairs(due) do
  local at = call('ZSCORE', shard .. 'deadlines', log .. '/' .. name)
  if not at or tonumber(at) > now() then return 0 end
end

-- The log

local next_head = string.format('%d %s', seq + #entries, tag)
call_with('RPUSH', log .. '/entries', entries)
call('MSET', log .. '/head', next_head, log .. '/overview', overview)
call_with('HSET', log .. '/ids', ids)
call_with('HDEL', log .. '/blobs', dropped_blobs)
for i = 1, #rewrites, 2 do
  local index = rewrites[i] - base - 1
  if index >= 0 then
    local old_tag = string.match(call('LINDEX', log .. '/entries', index), '^%S* ')
    call('LSET', log .. '/entries', index, old_tag .. rewrites[i + 1])
    rewrites[i + 1] = ''
  end
end
if checkpoint then call('SET', log .. '/checkpoint', next_head .. ' ' .. checkpoint) end
if closes then
  call('UNLINK', log .. '/pieces', log .. '/mark')
  if next_mark ~= EMPTY then call('SET', log .. '/mark', next_mark) end
end
if holder then call('DEL', log .. '/reserved') end
if not head then call('SADD', shard .. 'tenants', tenant) end

-- Notes for the archive. Each starts with this append's seq, so a confirmation knows what it covers.

if paired() then
  local last = string.match(next_head, '^%S+')
  for i = 2, #ids, 2 do ids[i] = last end
  for i = 2, #rewrites, 2 do rewrites[i] = last .. ' ' .. rewrites[i] end
  call_with('HSET', log .. '/new-ids', ids)
  call_with('HSET', log .. '/rewrites', rewrites)
  call_with('SADD', log .. '/dropped', dropped_blobs)
  note_log(log)
end

-- Its places in the shard's indexes. A hash of the log's own remembers them, for the next append.

local function replace(key, pairs_, add, remove)
  local old, stale = call('HGETALL', key), {}
  for i = 1, #old, 2 do stale[old[i]] = old[i + 1] end
  for i = 1, #pairs_, 2 do
    local name, value = pairs_[i], pairs_[i + 1]
    if stale[name] ~= value then
      add(name, value, stale[name])
      call('HSET', key, name, value)
    end
    stale[name] = nil
  end
  for name, value in pairs(stale) do
    remove(name, value)
    call('HDEL', key, name)
  end
end

replace(log .. '/deadlines', deadlines,
  function(name, at) call('ZADD', shard .. 'deadlines', 'GT', at, log .. '/' .. name) end,
  function(name) call('ZREM', shard .. 'deadlines', log .. '/' .. name) end)

local function unlist(list, member) call('ZREM', shard .. list, member) end
replace(log .. '/listings', listings, function(list, member, old_member)
  if old_member then unlist(list, old_member) end
  call('ZADD', shard .. list, 0, member)
end, unlist)

add_jobs(log, jobs)

-- The tenant's counters. Each shard has a part of them, since a script can't leave its slot.

for i = 1, #amounts, 4 do
  local tables, table_name, name, amount = unpack(amounts, i, i + 3)
  local key = shard .. tables .. '/' .. table_name
  -- HINCRBY refuses a value that is no number. An error here would leave half an append.
  if type(redis.pcall('HINCRBY', key, name, amount)) == 'table' then call('HSET', key, name, amount) end
  call('SADD', shard .. tables, table_name)
  note_table(key, name)
end

-- News

spread(node, { log }, function()
  local body, size = {}, 0
  for i, entry in ipairs(entries) do
    size = size + #entry
    if size > MAX_NEWS_BYTES then return news('a', log, expected, next_mark, '') end
    body[i] = struct.pack('>I4', #entry) .. entry
  end
  return news('a', log, expected, next_mark, table.concat(body))
end)
for i = 1, #announcements, 2 do call('PUBLISH', announcements[i], announcements[i + 1]) end
return 1
