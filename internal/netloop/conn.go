package netloop

import "net"

// Handler is the protocol on a Conn. Nothing is called after Close.
type Handler interface {
	// Receive is given all unconsumed input, and says how much of it is consumed.
	Receive(input []byte) (consumed int)
	// Ended says that no more input will come. The Conn stays open for output.
	Ended()
	// Drained says that output which had to wait has shrunk.
	Drained()
}

// transport moves a Conn's bytes.
type transport interface {
	// send takes what it can of the Conn's output.
	send()
	// sendNow writes what it can of data without waiting, and says how much.
	sendNow(data []byte) int
	setReading(on bool)
	closeWrite()
	close()
}

// directWrite is the size from which a write is tried before it is copied.
const directWrite = 32 << 10

// Conn is a connection on a Loop. It takes output before it is attached.
type Conn struct {
	loop      *Loop
	handler   Handler
	transport transport
	in        inbox
	out       outbox
	whenSent  func()

	urgent, listed, corked, paused, ended, broken, closed, backedUp bool
}

// NewConn makes a connection that has no socket yet.
func (l *Loop) NewConn(handler Handler) *Conn {
	conn := &Conn{loop: l, handler: handler}
	l.conns[conn] = struct{}{}
	return conn
}

// Attach gives the Conn its socket, with any input that was already read from it.
func (c *Conn) Attach(socket net.Conn, read []byte) {
	if c.closed {
		go socket.Close() // TLS may block in Close
		return
	}
	if c.transport = c.loop.poller.adopt(c, socket); c.transport == nil {
		c.transport = startPump(c, socket)
	}
	c.updateReading()
	c.list()
	c.received(read)
}

// Write queues output. When the peer has gone, output is dropped, and its
// remaining input is still delivered.
func (c *Conn) Write(data []byte) {
	if c.broken || c.closed {
		return
	}
	if len(data) >= directWrite && c.Push() {
		data = data[c.transport.sendNow(data):]
	}
	c.out.append(data)
	c.list()
}

// Push sends the output so far without waiting for the turn to end, and reports whether all of it has gone.
func (c *Conn) Push() bool {
	if c.transport == nil || c.backedUp || c.closed {
		return false
	}
	if c.out.size > 0 {
		c.transport.send()
	}
	c.backedUp = c.out.size > 0
	return !c.backedUp
}

// Hurry has the Conn's output sent ahead of others', so that its peer works while they are written.
func (c *Conn) Hurry() { c.urgent = true }

// Unsent is the number of bytes written and not yet sent.
func (c *Conn) Unsent() int { return c.out.size }

// Unconsumed is the number of bytes received and not yet consumed.
func (c *Conn) Unconsumed() int { return len(c.in.unread()) }

// Expect says that unconsumed input is about to reach size bytes.
func (c *Conn) Expect(size int) { c.in.expected = size }

// Redeliver offers unconsumed input again. It must not be called from Receive.
func (c *Conn) Redeliver() {
	if input := c.in.unread(); len(input) > 0 && !c.closed {
		c.in.consume(c.handler.Receive(input))
	}
}

// Pause stops or resumes reading from the socket. A read that is under way is still delivered.
func (c *Conn) Pause(paused bool) {
	if c.paused != paused {
		c.paused = paused
		c.updateReading()
	}
}

// Cork holds a little output back, until it is uncorked or the next tick.
func (c *Conn) Cork(corked bool) {
	if c.corked && !corked {
		c.list()
	}
	c.corked = corked
}

// CloseWrite ends the output once it is sent.
func (c *Conn) CloseWrite() { c.WhenSent(func() { c.transport.closeWrite() }) }

// WhenSent calls then once no output is waiting. It replaces an earlier such call.
func (c *Conn) WhenSent(then func()) {
	c.whenSent = then
	c.list()
}

// Close closes the connection at once.
func (c *Conn) Close() {
	if c.closed {
		return
	}
	c.closed = true
	delete(c.loop.conns, c)
	if c.transport != nil {
		c.transport.close()
	}
	c.out = outbox{}
}

func (c *Conn) updateReading() {
	if c.transport != nil && !c.closed {
		c.transport.setReading(!c.paused && !c.ended)
	}
}

func (c *Conn) list() {
	if !c.listed {
		c.listed = true
		if c.urgent {
			c.loop.urgent = append(c.loop.urgent, c)
		} else {
			c.loop.unsent = append(c.loop.unsent, c)
		}
	}
}

func (c *Conn) mayFlush() bool {
	return !c.closed && c.transport != nil && (!c.corked || c.out.size >= directWrite || c.backedUp || c.whenSent != nil)
}

func (c *Conn) flush() {
	if c.listed = false; !c.mayFlush() {
		return
	}
	if c.out.size > 0 {
		c.transport.send()
	}
	wasBackedUp := c.backedUp
	c.backedUp = c.out.size > 0
	if then := c.whenSent; then != nil && !c.backedUp {
		c.whenSent = nil
		then()
	}
	if (wasBackedUp || c.backedUp) && !c.closed {
		c.handler.Drained()
	}
}

// received takes input that is not in the inbox.
func (c *Conn) received(data []byte) {
	switch {
	case len(data) == 0 || c.closed:
	case c.Unconsumed() > 0:
		c.in.append(data)
		c.Redeliver()
	default:
		c.in.append(data[c.handler.Receive(data):])
	}
}

func (c *Conn) end() {
	if !c.closed && !c.ended {
		c.ended = true
		c.updateReading()
		c.handler.Ended()
	}
}

func (c *Conn) writeFailed() {
	c.broken, c.out = true, outbox{}
}
