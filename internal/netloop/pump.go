package netloop

import "net"

const (
	pumpReadSize = 8 << 10
	piecesAtOnce = 64
)

// pump carries a connection that the poller can't, such as TLS, on goroutines.
type pump struct {
	conn   *Conn
	socket net.Conn
	// mayRead holds a token when the reader may reuse its buffer.
	mayRead          chan struct{}
	waiting, writing bool
}

func startPump(conn *Conn, socket net.Conn) *pump {
	p := &pump{conn: conn, socket: socket, mayRead: make(chan struct{}, 1), waiting: true}
	go p.read()
	return p
}

func (p *pump) read() {
	buffer := make([]byte, pumpReadSize)
	for range p.mayRead {
		n, err := p.socket.Read(buffer)
		p.conn.loop.Post(Func(func() {
			p.conn.received(buffer[:n])
			if err != nil {
				p.conn.end()
			}
			p.waiting = true
			p.conn.updateReading()
		}))
	}
}

func (p *pump) setReading(on bool) {
	if on && p.waiting {
		p.waiting = false
		p.mayRead <- struct{}{}
	}
}

func (p *pump) send() {
	if p.writing {
		return
	}
	p.writing = true
	pieces := net.Buffers(p.conn.out.peek(make([][]byte, 0, min(piecesAtOnce, 2+p.conn.out.size/blockSize))))
	go func() {
		n, err := pieces.WriteTo(p.socket)
		p.conn.loop.Post(Func(func() { p.sent(int(n), err) }))
	}()
}

func (p *pump) sent(n int, err error) {
	p.writing = false
	if err != nil || p.conn.closed {
		p.conn.writeFailed()
	} else {
		p.conn.out.discard(n)
	}
	p.conn.list()
}

func (p *pump) sendNow([]byte) int { return 0 }

func (p *pump) closeWrite() {
	if socket, ok := p.socket.(interface{ CloseWrite() error }); ok {
		go socket.CloseWrite() //nolint:errcheck // the reader sees any failure
	}
}

func (p *pump) close() {
	close(p.mayRead)
	go p.socket.Close() // TLS may block in Close
}
