#!lua flags=allow-oom
-- Erases a log and takes it out of every index. It frees memory, so it runs on a full server.
local log, node, expected, tenant, conversation, tombstones = unpack(ARGV, 1, 6)
local shard, jobs = shard_of(log), {}
for i = 7, #ARGV do jobs[i - 6] = ARGV[i] end

local head = call('GET', log .. '/head') or EMPTY
if head == 'deleted' then return 1 end
if expected ~= '' and head ~= expected then return 0 end

note_log(log)
call('ZREM', shard .. 'resting', log)
for _, schedule in ipairs({ 'deadlines', 'jobs' }) do
  for _, name in ipairs(call('HKEYS', log .. '/' .. schedule)) do
    call('ZREM', shard .. schedule, log .. '/' .. name)
  end
end
local listings = call('HGETALL', log .. '/listings')
for i = 1, #listings, 2 do call('ZREM', shard .. listings[i], listings[i + 1]) end
for _, part in ipairs({
  'entries', 'ids', 'mark', 'pieces', 'reserved', 'checkpoint', 'overview',
  'listings', 'deadlines', 'jobs', 'attempts', 'blobs',
  'base', 'new-ids', 'rewrites', 'dropped', 'confirmed',
}) do
  call('UNLINK', log .. '/' .. part)
end

call('SET', log .. '/head', 'deleted')
call('SADD', shard .. tombstones, conversation)
call('SADD', shard .. 'tenants', tenant)
add_jobs(log, jobs)
spread(node, { log }, function() return news('d', log, '', '', '') end)
return 1
