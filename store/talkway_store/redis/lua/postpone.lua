#!lua flags=allow-oom
local at = now() + ARGV[1]
for i = 2, #ARGV do call('ZADD', shard_of(ARGV[i]) .. 'deadlines', 'XX', 'GT', at, ARGV[i]) end
