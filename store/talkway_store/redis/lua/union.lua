#!lua flags=no-writes
return call('SUNION', unpack(ARGV))
