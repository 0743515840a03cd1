package resp_test

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"readthrough/internal/resp"
)

func frames() []string {
	return []string{
		"+OK\r\n", "-ERR no\r\n", ":-1\r\n", "_\r\n", ",inf\r\n", "#t\r\n", "(123456789012345678901234567890\r\n",
		"$-1\r\n", "$0\r\n\r\n", "$5\r\n\r\n+a\n\r\n", "=7\r\ntxt:abc\r\n", "!3\r\nERR\r\n",
		"*-1\r\n", "*0\r\n", "*2\r\n*1\r\n*0\r\n$-1\r\n", "~1\r\n:1\r\n", "%1\r\n+k\r\n%0\r\n",
		">2\r\n+invalidate\r\n_\r\n", "|1\r\n+k\r\n+v\r\n:1\r\n", "*1\r\n|1\r\n+k\r\n+v\r\n:1\r\n",
		"*2\r\n:1\r\n>1\r\n+uncounted\r\n:2\r\n",
	}
}

func TestFramerFindsTheEndAtAnySplit(t *testing.T) {
	var framer resp.Framer
	for _, frame := range frames() {
		for end := range len(frame) {
			size, err := framer.Next([]byte(frame[:end]))
			require.NoError(t, err)
			require.Zero(t, size, "%q", frame[:end])
			require.LessOrEqual(t, framer.Expected(), len(frame))
		}
		size, err := framer.Next([]byte(frame + "+next\r\n"))
		require.NoError(t, err)
		require.Equal(t, len(frame), size, "%q", frame)
	}
}

func TestFramerRefusesWhatIsNotRESP(t *testing.T) {
	for _, input := range []string{"HTTP/1.1 400\r\n", "$x\r\n", "*1\r\n?\r\n", "$9223372036854775806\r\n", "*1\n"} {
		_, err := new(resp.Framer).Next([]byte(input))
		require.ErrorIs(t, err, resp.ErrMalformed, "%q", input)
	}
}

func TestFramerTakesAnyDepth(t *testing.T) {
	frame := strings.Repeat("*1\r\n", 1_000_000) + ":1\r\n"
	size, err := new(resp.Framer).Next([]byte(frame))
	require.NoError(t, err)
	require.Equal(t, len(frame), size)
}

var lengthLine = regexp.MustCompile(`^.(0|-?[1-9]\d{0,11})\r\n`)

// skipValue is the plain, recursive reading of RESP that the Framer must agree with.
func skipValue(input []byte) (rest []byte, whole bool) {
	if len(input) == 0 {
		return nil, false
	}
	if strings.IndexByte("+-:_,#(", input[0]) >= 0 {
		_, rest, whole = bytes.Cut(input, []byte("\n"))
		return rest, whole
	}
	line := lengthLine.FindSubmatch(input)
	if line == nil || strings.IndexByte("$=!*~>%|", input[0]) < 0 {
		return nil, false
	}
	count, _ := strconv.Atoi(string(line[1]))
	rest = input[len(line[0]):]
	switch {
	case count < 0:
		return rest, true
	case strings.IndexByte("$=!", input[0]) >= 0:
		return rest[min(count+2, len(rest)):], count+2 <= len(rest)
	case input[0] == '%':
		count *= 2
	case input[0] == '|':
		count = 2*count + 1
	}
	for whole = true; whole && count > 0; rest, whole = skipValue(rest) {
		if !bytes.HasPrefix(rest, []byte(">")) {
			count--
		}
	}
	return rest, whole
}

func FuzzFramer(f *testing.F) {
	for _, frame := range frames() {
		f.Add([]byte(frame+frame), uint8(0))
	}
	f.Fuzz(func(t *testing.T, input []byte, step uint8) {
		var framer resp.Framer
		for {
			var size int
			var err error
			for end := 0; end < len(input) && size == 0 && err == nil; {
				end = min(end+1+int(step), len(input))
				size, err = framer.Next(input[:end:end])
			}
			rest, whole := skipValue(input)
			if require.Equal(t, whole, size > 0); !whole {
				return
			}
			require.Equal(t, len(input)-len(rest), size)
			inspect(input[:size:size])
			input = rest
		}
	})
}

// inspect calls all that takes a frame: none of it may panic on one that the Framer gave.
func inspect(frame []byte) {
	_, _, _ = resp.IsError(frame), resp.IsBlank(frame), resp.HasCode(frame, "ERR")
	_, _ = resp.Int(frame)
	for _, element := range resp.Elements(frame) {
		inspect(element)
	}
}

func TestReadingFrames(t *testing.T) {
	for frame, blank := range map[string]bool{
		"_\r\n": true, "$-1\r\n": true, "*-1\r\n": true, "*0\r\n": true, "%0\r\n": true, ":0\r\n": true, "$0\r\n\r\n": true,
		":10\r\n": false, ":-1\r\n": false, "$1\r\n0\r\n": false, "*1\r\n_\r\n": false,
	} {
		require.Equal(t, blank, resp.IsBlank([]byte(frame)), "%q", frame)
	}
	require.Equal(t, "a\r\n", string(resp.Text([]byte("$3\r\na\r\n\r\n"))))
	require.Nil(t, resp.Text([]byte("$-1\r\n")))
	_, isInteger := resp.Int([]byte("$1\r\n1\r\n"))
	require.False(t, isInteger)
	require.Equal(t, "*2\r\n:1\r\n*1\r\n_\r\n", string(resp.Join(resp.Split([]byte("*2\r\n:1\r\n>1\r\n+push\r\n*1\r\n_\r\n")))))
	require.Equal(t, "-ERR a  b\r\n", string(resp.Error("ERR a\r\nb")))
}
