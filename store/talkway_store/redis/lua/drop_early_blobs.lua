#!lua flags=allow-oom
local log = ARGV[1]
if (call('GET', log .. '/head') or EMPTY) == EMPTY then call('UNLINK', log .. '/blobs') end
return 1
