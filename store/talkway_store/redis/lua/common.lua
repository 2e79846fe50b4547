-- Comes before every script.
--
-- A script declares one key, its home, and reaches only keys in that slot. The home is a prefix and
-- never exists as a key. So a cluster refuses the script while the slot is being moved, instead of
-- running it on half of the data.
local call, home = redis.call, KEYS[1]

-- A missing head or draft mark stands for this one.
local EMPTY = '0 '

-- What a script returns in place of something that has left for the archive.
local ARCHIVED = -1

-- The id of the archive that this store is paired with, or false.
local archive
local function paired()
  if archive == nil then archive = call('GET', home .. 'archive') end
  return archive
end

-- The last argument is the archive that the caller has. An emptied Redis must not take its writes.
local required = table.remove(ARGV)
if required ~= '' and required ~= paired() then
  return redis.error_reply('ERR it has lost its data: run `talkway restore`')
end

local function now()
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function shard_of(log)
  return string.match(log, '^.-}:')
end

-- Gives a function that takes the next list of the arguments: a count, and that many values.
local function lists_after(taken)
  return function()
    local list = {}
    for i = 1, tonumber(ARGV[taken + 1]) do list[i] = ARGV[taken + 1 + i] end
    taken = taken + 1 + #list
    return list
  end
end

-- Calls a command with the values of a list, in slices, since unpack has a limit.
local function call_with(command, key, list)
  for first = 1, #list, 1000 do
    call(command, key, unpack(list, first, math.min(first + 999, #list)))
  end
end

local function cursor_of(text)
  local seq, tag = string.match(text, '^(%S+) (.*)$')
  return tonumber(seq), tag
end

-- The cursor up to which the log has left for the archive. Its list begins after that.
local function base_of(log)
  if not paired() then return EMPTY end
  local is_stub = call('EXISTS', log .. '/stub') == 1
  return call('GET', log .. (is_stub and '/head' or '/base')) or EMPTY
end

-- Whether the cursor is the base or a later part of the log. An entry is '<tag> <payload>'.
local function holds(log, seq, tag)
  local base, base_tag = cursor_of(base_of(log))
  if seq == base then return tag == base_tag end
  local entry = seq > base and seq < 2 ^ 53 and call('LINDEX', log .. '/entries', seq - base - 1)
  return entry and string.sub(entry, 1, #tag + 1) == tag .. ' '
end

-- Up to `count` entries from `seq` on, upwards or downwards, while their payloads fit in `room`.
-- `shorten` may replace each. What it leaves out still counts a little, as it was read too.
local function page(log, seq, count, step, room, shorten)
  local entries, base = {}, cursor_of(base_of(log))
  while #entries < count do
    local size = math.min(count - #entries, #entries + 8, 128)
    local low = seq - base + step * #entries - (step < 0 and size or 1)
    local slice = call('LRANGE', log .. '/entries', low, low + size - 1)
    for i = 1, #slice do
      local entry = slice[step < 0 and #slice + 1 - i or i]
      if shorten then entry, room = shorten(entry), room - #entry / 16 end
      room = room - #entry + string.find(entry, ' ', 1, true)
      if room < 0 and #entries > 0 then return entries end
      entries[#entries + 1] = entry
    end
    if #slice < size then break end
  end
  return entries
end

-- Stores jobs, given as names and payloads. They are due at once.
local function add_jobs(log, jobs)
  for i = 1, #jobs, 2 do
    call('HSET', log .. '/jobs', jobs[i], jobs[i + 1])
    call('HDEL', log .. '/attempts', jobs[i])
    call('ZADD', shard_of(log) .. 'jobs', now(), log .. '/' .. jobs[i])
  end
end

local function news(kind, log, head, mark, body)
  return struct.pack('>c1I4I4I4I4', kind, #log, #head, #mark, #body) .. log .. head .. mark .. body
end

-- Sends each other node one message, with the items for those of the logs that it watches.
local function spread(sender, logs, item_for)
  local items = {}
  for _, node in ipairs(call('ZRANGE', home .. 'nodes', 0, -1)) do
    if node ~= sender then
      local message = {}
      for i, watched in ipairs(call('SMISMEMBER', home .. 'watch:' .. node, unpack(logs))) do
        if watched == 1 then
          items[i] = items[i] or item_for(i)
          message[#message + 1] = items[i]
        end
      end
      if #message > 0 then call('PUBLISH', node, table.concat(message)) end
    end
  end
end
