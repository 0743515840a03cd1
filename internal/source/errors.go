package source

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"regexp"
	"slices"

	"github.com/go-sql-driver/mysql"
)

// The server's error numbers that we tell apart.
const (
	erTooManyConnections     = 1040
	erDatabaseAccessDenied   = 1044
	erAccessDenied           = 1045
	erUnknownDatabase        = 1049
	erServerShutdown         = 1053
	erUnknownColumn          = 1054
	erCannotCreateThread     = 1135
	erAggregateAndColumn     = 1140
	erTableAccessDenied      = 1142
	erColumnAccessDenied     = 1143
	erNoSuchTable            = 1146
	erTooManyUserConnections = 1203
	erLockWaitTimeout        = 1205
	erUserLimitReached       = 1226
	erCollationMixOf2        = 1267
	erCollationMixOf3        = 1270
	erCollationMix           = 1271
	erInvalidCharacters      = 1300
	erNoSuchRoutine          = 1305
	erQueryInterrupted       = 1317
	erInvalidView            = 1356
	erWrongValue             = 1525
	erConnectionKilled       = 1927
	erStatementTimeout       = 1969
	erQueryTimeout           = 3024
	erCannotConvertString    = 3854
	erImpossibleConversion   = 3988
	erClientTimedOut         = 4031
)

var (
	// ErrNoTable is wrapped by errors about a table that does not exist, or that this user cannot see.
	ErrNoTable = errors.New("no such table")
	// ErrNotEnumerable is wrapped by Each's error for a rule whose keys cannot be listed.
	ErrNotEnumerable = errors.New("its keys cannot be listed")

	errUnbound = errors.New("MySQL has not been reachable since the mapping was read")
	errTooMuch = errors.New("too much for one query")
)

func isServerError(err error, numbers ...uint16) bool {
	var server *mysql.MySQLError
	return errors.As(err, &server) && (len(numbers) == 0 || slices.Contains(numbers, server.Number))
}

// Unreachable reports whether err is an outage or a time-out, as opposed to wrong credentials, mapping or data.
func Unreachable(err error) bool {
	for _, outage := range []error{context.DeadlineExceeded, driver.ErrBadConn, mysql.ErrInvalidConn, io.EOF, io.ErrUnexpectedEOF, errUnbound} {
		if errors.Is(err, outage) {
			return true
		}
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network.Op != "remote error" // a TLS alert: the server refuses our certificate
	}
	return isServerError(err, erTooManyConnections, erServerShutdown, erCannotCreateThread, erTooManyUserConnections,
		erLockWaitTimeout, erUserLimitReached, erQueryInterrupted, erConnectionKilled, erStatementTimeout, erQueryTimeout, erClientTimedOut)
}

// concernsNoKey reports whether a query would fail in the same way for any key.
func concernsNoKey(err error) bool {
	return !isServerError(err) || Unreachable(err) || isServerError(err, erDatabaseAccessDenied, erAccessDenied, erUnknownDatabase,
		erUnknownColumn, erTableAccessDenied, erColumnAccessDenied, erNoSuchTable, erNoSuchRoutine, erInvalidView)
}

// cannotHold reports whether the server refused values because no row could have them:
// an emoji against a latin1 column, or the 30th of February.
func cannotHold(err error, values []string) bool {
	return isServerError(err, erWrongValue) && len(values) > 0 ||
		isServerError(err, erCollationMixOf2, erCollationMixOf3, erCollationMix, erInvalidCharacters, erCannotConvertString, erImpossibleConversion) &&
			slices.ContainsFunc(values, func(value string) bool { return !isASCII(value) })
}

func isASCII(text string) bool {
	for i := range len(text) {
		if text[i] >= 0x80 {
			return false
		}
	}
	return true
}

// withoutData blanks what the server quotes in an error about data, which may be a key or a value. Errors are logged.
func withoutData(err error) error {
	var server *mysql.MySQLError
	if concernsNoKey(err) || !errors.As(err, &server) {
		return err
	}
	blanked := *server
	blanked.Message = regexp.MustCompile(`(?s)['"].*['"]`).ReplaceAllString(server.Message, "'...'")
	return &blanked
}
