package binlog

import (
	"fmt"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"

	"readthrough/internal/mapping"
)

// partialRows is a piece of a rows event that MariaDB, from 12.3, has split for its size. The library does not know it.
const partialRows replication.EventType = 172

// reader finds the transactions in a sequence of events.
type reader struct {
	sink     Sink
	position Position
	started  bool
	inside   bool   // after a BEGIN: a statement does not end the transaction
	xid      string // of the XA transaction being read
	failure  error  // kept here because the library flattens some errors to text
}

// rows stands in for the library's decoder, so that only rows that the sink wants are ever decoded.
// It is called for the events inside a compressed transaction too.
func (r *reader) rows(event *replication.RowsEvent, data []byte) error {
	start, err := event.DecodeHeader(data)
	if err != nil {
		return err
	}
	name := mapping.TableName{Schema: string(event.Table.Schema), Name: string(event.Table.Table)}
	r.failure = r.sink.Rows(Rows{Table: name, Version: event.TableID, event: event, data: data, start: start})
	event.Rows, event.SkippedColumns = nil, nil
	return r.failure
}

// HandleEvent implements replication.EventHandler.
func (r *reader) HandleEvent(event *replication.BinlogEvent) error {
	r.failure = r.handle(event.Header, event.Event)
	return r.failure
}

func (r *reader) handle(header *replication.EventHeader, event replication.Event) error {
	switch event := event.(type) {
	case *replication.RotateEvent:
		if file := string(event.NextLogName); file != r.position.File {
			r.position = Position{File: file, Offset: event.Position}
		}
	case *replication.FormatDescriptionEvent:
		return r.beginFile(header)
	case *replication.MariadbGTIDEvent:
		r.inside = !event.IsStandalone()
	case *replication.QueryEvent:
		return r.query(header, string(event.Schema), string(event.Query))
	case *replication.XIDEvent:
		return r.end(header, Committed)
	case *replication.TransactionPayloadEvent:
		for _, inner := range event.Events {
			if err := r.handle(inner.Header, inner.Event); err != nil {
				return err
			}
		}
	case *replication.ExecuteLoadQueryEvent: // LOAD DATA, logged as a statement that the library does not keep
		return r.sink.Statement(Statement{Kind: Unknown})
	case *replication.PreviousGTIDsEvent, *replication.MariadbGTIDListEvent, *replication.MariadbBinlogCheckPointEvent:
		return r.end(header, Committed) // nothing changed, but an idle log can end here
	case *replication.GenericEvent:
		return r.undecoded(header, event.Data)
	}
	return nil
}

// beginFile is called for each file, also when the stream starts in the middle of one.
func (r *reader) beginFile(header *replication.EventHeader) error {
	if !r.started && r.position.Created != 0 && r.position.Created != header.Timestamp {
		return fmt.Errorf("%w: %s has been replaced", ErrGap, r.position.File)
	}
	r.started, r.position.Created = true, header.Timestamp
	return r.end(header, Committed)
}

func (r *reader) undecoded(header *replication.EventHeader, data []byte) error {
	switch header.EventType {
	case replication.XA_PREPARE_LOG_EVENT:
		if onePhase := len(data) > 0 && data[0] != 0; onePhase {
			return r.end(header, Committed)
		}
		return r.end(header, Prepared)
	case replication.INCIDENT_EVENT: // the server admits that it left something out
		if err := r.sink.Statement(Statement{Kind: Unknown}); err != nil {
			return err
		}
		return r.end(header, Committed)
	case partialRows:
		return r.sink.Statement(Statement{Kind: Unknown})
	default:
		return nil
	}
}

func (r *reader) query(header *replication.EventHeader, schema, text string) error {
	// The server writes these itself, always in this spelling.
	if text == "BEGIN" || strings.HasPrefix(text, "XA START ") {
		r.inside = true
		return nil
	}
	if text == "COMMIT" || text == "ROLLBACK" { // a rollback is logged when it could not undo everything
		return r.end(header, Committed)
	}
	if xid, ok := strings.CutPrefix(text, "XA END "); ok {
		r.xid = xid
		return nil
	}
	if xid, ok := strings.CutPrefix(text, "XA COMMIT "); ok {
		r.xid = xid
		return r.end(header, PreparedCommitted)
	}
	if xid, ok := strings.CutPrefix(text, "XA ROLLBACK "); ok {
		r.xid = xid
		return r.end(header, PreparedRolledBack)
	}
	if statement := parseStatement(schema, text); statement.Kind != harmless {
		if err := r.sink.Statement(statement); err != nil {
			return err
		}
	}
	if r.inside {
		return nil
	}
	return r.end(header, Committed)
}

func (r *reader) end(header *replication.EventHeader, outcome Outcome) error {
	// Offsets are 0 in events that the server makes up, and wrap in a file above 4 GB. An earlier boundary is safe,
	// unlike a guessed one: the library's FillZeroLogPos would put a stream's first boundary inside an event.
	r.position.Offset = max(r.position.Offset, uint64(header.LogPos))
	boundary := Boundary{Position: r.position, Outcome: outcome, XID: r.xid}
	r.inside, r.xid = false, ""
	return r.sink.Boundary(boundary)
}
