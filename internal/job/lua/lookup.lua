-- ARGV: id. Returns: its state, the size of its result, and the result if that is
-- small. A plain GET reads a large one in a fraction of the time.

local MAX_INLINE_SIZE = 65536

local id = ARGV[1]
local size = call('STRLEN', result .. id)
if size > 0 then return {'done', size, size <= MAX_INLINE_SIZE and call('GET', result .. id) or ''} end
if call('HEXISTS', jobs, id) == 1 then return {'pending', 0, ''} end
if call('HEXISTS', letters, id) == 1 then return {'dead', 0, ''} end
return {'unknown', 0, ''}
