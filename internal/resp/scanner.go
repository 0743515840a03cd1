package resp

import (
	"bufio"
	"io"
	"math"
)

// NewScanner yields the whole replies of a blocking connection.
func NewScanner(conn io.Reader) *bufio.Scanner {
	const firstBuffer = 16 << 10
	var framer Framer
	replies := bufio.NewScanner(conn)
	replies.Buffer(make([]byte, firstBuffer), math.MaxInt)
	replies.Split(func(input []byte, _ bool) (int, []byte, error) {
		size, err := framer.Next(input)
		if size == 0 {
			return 0, nil, err
		}
		return size, input[:size], nil
	})
	return replies
}
