#!lua flags=allow-oom
-- Adds logs to what a node watches, and returns the head and the draft mark of each.
-- Repeated unchanged, it writes only now and then, to keep the node from being forgotten.
local KEPT_MS, RENEWED_TO_MS = 60000, 80000
local node = ARGV[1]

if node ~= '' then
  local nodes, watch, added = home .. 'nodes', home .. 'watch:' .. node, {}
  for i, known in ipairs(call('SMISMEMBER', watch, unpack(ARGV, 2))) do
    if known == 0 then added[#added + 1] = ARGV[i + 1] end
  end
  call_with('SADD', watch, added)
  if call('PTTL', watch) < KEPT_MS or not call('ZSCORE', nodes, node) then
    call('ZREMRANGEBYSCORE', nodes, '-inf', now())
    call('ZADD', nodes, now() + RENEWED_TO_MS, node)
    call('PEXPIRE', nodes, RENEWED_TO_MS)
    call('PEXPIRE', watch, RENEWED_TO_MS)
  end
end

local keys = {}
for i = 2, #ARGV do
  keys[2 * i - 3], keys[2 * i - 2] = ARGV[i] .. '/head', ARGV[i] .. '/mark'
end
return call('MGET', unpack(keys))
