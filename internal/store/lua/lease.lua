-- KEYS: key, note, ...  ARGV: lease, life, then want, ...
-- Gives for each: its readiness, 2 for a new lease, 3 when Redis takes no
-- writes, or the lease that stands.
local lease, life = ARGV[1], ARGV[2]
local answers = {}
-- Usually there is nothing at all, and one question shows it.
local untouched = call('EXISTS', unpack(KEYS)) == 0
for i = 1, #ARGV - 2 do
  local name, want = KEYS[2 * i], ARGV[i + 2]
  local answer, note
  if not untouched then
    answer, note = readiness(KEYS[2 * i - 1], name, want)
  end
  if answer then
    answers[i] = answer
  elseif note and note:byte() == 76 then
    answers[i] = note
  else
    local result = want == 'k' and try('SET', name, lease, 'PX', life) or write_note(name, want, lease, tonumber(life))
    answers[i] = type(result) == 'table' and result.err and 3 or 2
  end
end
return answers
