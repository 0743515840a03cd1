-- KEYS: the election  ARGV: candidate, message, term in ms; a term of 0 resigns.
-- Gives '' unless another candidate holds it, and then that one's name and message.
local mine = ARGV[1] .. ' '
local held = redis.call('GET', KEYS[1])
if held and held:sub(1, #mine) ~= mine then
  return held
end
if ARGV[3] == '0' then
  redis.call('DEL', KEYS[1])
else
  redis.call('SET', KEYS[1], mine .. ARGV[2], 'PX', ARGV[3])
end
return ''
