#!lua flags=allow-oom
-- Removes each note whose score is still the one given.
for i = 1, #ARGV, 2 do
  local behind = shard_of(ARGV[i]) .. 'tables-behind'
  if call('ZSCORE', behind, ARGV[i]) == ARGV[i + 1] then call('ZREM', behind, ARGV[i]) end
end
