#!lua flags=no-writes
-- What the archive lacks of some logs. Takes the bounds of a page and of the whole reply, then for
-- each log: its name, the seq of the archive's head, and the staged cursor.
local max_entries, max_bytes, room = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])

local function ids_of(log, all)
  if all then return call('HGETALL', log .. '/ids') end
  local ids = {}
  for _, name in ipairs(call('HKEYS', log .. '/new-ids')) do
    ids[#ids + 1] = name
    ids[#ids + 1] = call('HGET', log .. '/ids', name)
  end
  return ids
end

local function rewrites_of(log, base)
  local rewrites = call('HGETALL', log .. '/rewrites')
  for i = 1, #rewrites, 2 do
    local index = rewrites[i] - base - 1
    if index >= 0 then rewrites[i + 1] = call('LINDEX', log .. '/entries', index) end
  end
  return rewrites
end

local function changes_of(log, archived, staged)
  local head, stamp, confirmed, mark, overview, checkpoint = unpack(call('MGET',
    log .. '/head', log .. '/stamp', log .. '/confirmed', log .. '/mark', log .. '/overview',
    log .. '/checkpoint'))
  if not stamp then return false end
  local base = base_of(log)
  local base_seq = cursor_of(base)
  local rewound = not holds(log, cursor_of(staged))
    or (base_seq < archived and archived < tonumber(confirmed or 0))
  if rewound then archived, staged = base_seq, base end
  local after = cursor_of(staged)
  local entries = page(log, after + 1, max_entries, 1, max_bytes)
  for _, entry in ipairs(entries) do room = room - #entry end
  local changes = { head, base, rewound and 1 or 0, entries }
  if after + #entries == base_seq + call('LLEN', log .. '/entries') then
    changes[5] = {
      stamp, mark, overview,
      checkpoint and tonumber(string.match(checkpoint, '^%d+')) > archived and checkpoint,
      ids_of(log, archived <= base_seq), rewrites_of(log, base_seq),
      call('HGETALL', log .. '/listings'), call('HGETALL', log .. '/deadlines'),
      call('HGETALL', log .. '/jobs'), call('HKEYS', log .. '/blobs'), call('SMEMBERS', log .. '/dropped'),
    }
  end
  return changes
end

local found = {}
for i = 4, #ARGV, 3 do
  found[#found + 1] = room > 0 and changes_of(ARGV[i], tonumber(ARGV[i + 1]), ARGV[i + 2])
end
return found
