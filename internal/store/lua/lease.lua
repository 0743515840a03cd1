-- KEYS: key, note, ...  ARGV: lease, life, then want, ...
-- Gives for each: its readiness, 2 for a new lease, 3 when Redis takes no
-- writes, or the lease that stands.
local lease, life = ARGV[1], tonumber(ARGV[2])
local answers = {}
for i = 1, #KEYS / 2 do
  local name, want = KEYS[2 * i], ARGV[i + 2]
  local answer, note = readiness(KEYS[2 * i - 1], name, want)
  if answer then
    answers[i] = answer
  elseif note:sub(1, 1) == 'L' then
    answers[i] = note
  else
    local result = write_note(name, want, lease, life)
    answers[i] = type(result) == 'table' and result.err and 3 or 2
  end
end
return answers
