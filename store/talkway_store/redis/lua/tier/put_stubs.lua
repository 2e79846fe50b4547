#!lua
-- Restores logs as stubs. Each is a list of its name, tenant, head, mark and overview, and then a
-- list each of its listings, deadlines and jobs.
local count, take_list = tonumber(ARGV[1]), lists_after(1)
for _ = 1, count do
  local log, tenant, head, mark, overview = unpack(take_list())
  local listings, deadlines, jobs, shard = take_list(), take_list(), take_list(), shard_of(log)
  call('SET', log .. '/head', head)
  call('SADD', shard .. 'tenants', tenant)
  if mark ~= EMPTY then call('SET', log .. '/mark', mark) end
  write_stub(log, listings, deadlines, overview)
  for i = 1, #listings, 2 do call('ZADD', shard .. listings[i], 0, listings[i + 1]) end
  for i = 1, #deadlines, 2 do
    call('ZADD', shard .. 'deadlines', deadlines[i + 1], log .. '/' .. deadlines[i])
  end
  add_jobs(log, jobs)
end
return {}
