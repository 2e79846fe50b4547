-- Comes before every script, after common.lua: what the archive needs. See archive/tier.py.

-- A stub packs into one key what a log keeps in several, since each key costs over 100 bytes. Its
-- listings leave out the tenant before each list's name, and the conversation after each member.
local function parts_of(log)
  return string.match(log, '}:(.*/)(.*)$')
end

-- Returns its listings, its deadlines and its overview, or nothing.
local function read_stub(log)
  local stub = call('GET', log .. '/stub')
  if not stub then return end
  local listings, deadlines, overview = cmsgpack.unpack(stub)
  local tenant, conversation = parts_of(log)
  for i = 1, #listings, 2 do
    listings[i], listings[i + 1] = tenant .. listings[i], listings[i + 1] .. conversation
  end
  return listings, deadlines, overview
end

-- With the overview, if all then stays under 1.5 KB. Else lists read that from the archive.
local function write_stub(log, listings, deadlines, overview)
  local MOST_BYTES, EACH_COSTS, ALLOCATED_IN = 1500, 110, 128
  local tenant, conversation = parts_of(log)
  local short = {}
  for i = 1, #listings, 2 do
    short[i] = string.sub(listings[i], #tenant + 1)
    short[i + 1] = string.sub(listings[i + 1], 1, -#conversation - 1)
  end
  local stub = cmsgpack.pack(short, deadlines, overview)
  local keys_and_members = 2 + #listings / 2 + #deadlines / 2
  local allocated = (math.floor((#stub + 8) / ALLOCATED_IN) + 1) * ALLOCATED_IN
  if keys_and_members * (EACH_COSTS + #log) + allocated > MOST_BYTES then
    stub = cmsgpack.pack(short, deadlines, '')
  end
  call('SET', log .. '/stub', stub)
end

-- Makes a stub a log that can be written, with all its entries before its base.
local function wake(log)
  local listings, deadlines, overview = read_stub(log)
  if not listings then return end
  call_with('HSET', log .. '/listings', listings)
  call_with('HSET', log .. '/deadlines', deadlines)
  call('MSET', log .. '/base', call('GET', log .. '/head'), log .. '/overview', overview)
  call('DEL', log .. '/stub')
end

-- The base, and for a reader who goes before it the rewrites that the archive may lack.
local function lower_of(log, seq)
  local base = base_of(log)
  return { base, seq < cursor_of(base) and call('HGETALL', log .. '/rewrites') or {} }
end

-- The log is behind. Its stamp exists for as long as that lasts.
local function note_log(log)
  if not paired() or call('INCR', log .. '/stamp') > 1 then return end
  wake(log)
  call('ZADD', shard_of(log) .. 'behind', 'NX', now(), log)
end

-- A value has changed, or without a name all of its table. The score rises with each change.
local function note_table(key, name)
  if not paired() then return end
  local behind, member = shard_of(key) .. 'tables-behind', name and key .. '\0' .. name or key
  local before = tonumber(call('ZSCORE', behind, member) or 0)
  call('ZADD', behind, math.max(now(), before + 0.001), member)
end
