#!lua flags=no-writes
-- The oldest notes of changed values in these shards, each with its score.
local limit, found = ARGV[1], {}
for i = 2, #ARGV do
  local notes = call('ZRANGE', ARGV[i] .. 'tables-behind', 0, limit - 1, 'WITHSCORES')
  for j = 1, #notes, 2 do found[#found + 1] = { notes[j], notes[j + 1] } end
end
return found
