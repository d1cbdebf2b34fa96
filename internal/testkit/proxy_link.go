package testkit

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"sync/atomic"
)

// link is one client's connection. It follows just enough of the server's
// protocol to see a COMMIT being run, as against being prepared.
type link struct {
	client, server net.Conn
	trap           *atomic.Pointer[trap]
	muted          atomic.Bool // replies are dropped, until the commit's ends the link

	// These belong to requests.
	prepared map[string]string // the text of each statement, by name
	matched  *trap             // the trap whose statement this transaction has run
}

func (l *link) close() {
	_ = l.client.Close()
	_ = l.server.Close()
}

func (l *link) pipe(to, from net.Conn) {
	defer l.close()
	_, _ = io.Copy(to, from)
}

func (l *link) requests() {
	in, out := bufio.NewReader(l.client), bufio.NewWriter(l.server)
	l.prepared = map[string]string{}
	cut := Cut(0)
	for typeSize := 0; ; typeSize = 1 { // the startup message has no type
		frame, err := readFrame(in, typeSize)
		if err != nil {
			break
		}
		if typeSize == 1 && l.runsCommit(frame) {
			if cut = l.nextCut(); cut == BeforeCommit {
				break
			}
			l.muted.Store(cut != 0)
		}
		_, _ = out.Write(frame) // Flush reports the error
		if in.Buffered() > 0 {
			continue
		}
		if out.Flush() != nil {
			break
		}
		if cut == DuringCommit && (frame[0] == 'S' || frame[0] == 'Q') {
			_ = l.client.Close()
			return
		}
	}
	l.close()
}

func (l *link) replies() {
	defer l.close()
	in, out := bufio.NewReader(l.server), bufio.NewWriter(l.client)
	for {
		frame, err := readFrame(in, 1)
		if err != nil {
			return
		}
		if l.muted.Load() {
			if frame[0] == 'Z' { // ready for the next query
				return
			}
			continue
		}
		_, _ = out.Write(frame) // Flush reports the error
		if in.Buffered() == 0 && out.Flush() != nil {
			return
		}
	}
}

func readFrame(in *bufio.Reader, typeSize int) ([]byte, error) {
	header, err := in.Peek(typeSize + 4)
	if err != nil {
		return nil, err
	}
	frame := make([]byte, typeSize+int(binary.BigEndian.Uint32(header[typeSize:])))
	_, err = io.ReadFull(in, frame)
	return frame, err
}

// runsCommit must see every request, to know what the transaction has run.
func (l *link) runsCommit(frame []byte) bool {
	var sql string
	switch fields := bytes.SplitN(frame[5:], []byte{0}, 3); frame[0] {
	case 'Q': // query
		sql = string(fields[0])
	case 'B': // bind: portal, statement
		sql = l.prepared[string(fields[1])]
	case 'P': // parse: statement, query
		l.prepared[string(fields[0])] = string(fields[1])
		return false
	default:
		return false
	}
	return l.commits(sql)
}

// commits must see every statement that is run.
func (l *link) commits(sql string) bool {
	if t := l.trap.Load(); t != nil && strings.Contains(sql, t.after) {
		l.matched = t
	}
	if strings.EqualFold(sql, "rollback") {
		l.matched = nil
	}
	return strings.EqualFold(sql, "commit") || strings.EqualFold(sql, "commit and chain")
}

// nextCut springs the trap that this transaction matched, unless another has.
func (l *link) nextCut() Cut {
	t := l.matched
	l.matched = nil
	if t == nil || !l.trap.CompareAndSwap(t, nil) {
		return 0
	}
	close(t.sprung)
	return t.cut
}
