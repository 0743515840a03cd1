package testenv

import (
	"crypto/tls"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

// RedisOptions configures a Redis. The zero value is a plain server that saves nothing.
type RedisOptions struct {
	Password string
	// TLS makes the port speak TLS only. Add "--tls-auth-clients", "yes" to Args to require client certificates.
	TLS *Certs
	// Args come last, so they override the defaults: "--maxmemory", "1mb".
	Args []string
}

// Redis is a running Redis or Valkey. It allows DEBUG.
type Redis struct {
	*Process
	Port     int
	Addr     string
	Socket   string // path of its Unix socket
	Password string
	// Client uses database 0 and RESP2, and never sends a command twice.
	Client *redis.Client

	tls *tls.Config
}

// StartRedis starts the Redis or Valkey that comes first on PATH.
func StartRedis(options RedisOptions) (*Redis, error) {
	server, err := Find("redis-server", "valkey-server")
	if err != nil {
		return nil, err
	}
	process, err := NewProcess()
	if err != nil {
		return nil, err
	}
	port := FreePort()
	r := &Redis{Process: process, Port: port, Addr: Loopback(port), Socket: process.Path("redis.sock"), Password: options.Password}
	command := []string{
		server, "--bind", "127.0.0.1", "--unixsocket", r.Socket, "--dir", r.Dir, "--save", "",
		"--enable-debug-command", "yes", "--repl-diskless-sync-delay", "0",
	}
	if certs := options.TLS; certs != nil {
		r.tls = certs.ClientConfig()
		command = append(command, "--port", "0", "--tls-port", strconv.Itoa(port), "--tls-auth-clients", "optional",
			"--tls-cert-file", certs.ServerCert, "--tls-key-file", certs.ServerKey, "--tls-ca-cert-file", certs.CA)
	} else {
		command = append(command, "--port", strconv.Itoa(port))
	}
	if r.Password != "" {
		command = append(command, "--requirepass", r.Password)
	}
	r.Ready = r.answers
	if err := r.Launch(append(command, options.Args...)...); err != nil {
		return nil, err
	}
	r.Client = redis.NewClient(r.Options())
	return r, nil
}

// NewRedis starts a Redis for one test, with at most one set of options.
func NewRedis(t testing.TB, options ...RedisOptions) *Redis {
	t.Helper()
	r, err := StartRedis(optional(options))
	require.NoError(t, err)
	t.Cleanup(r.Close)
	return r
}

func (r *Redis) answers() error {
	conn, err := Dial(r.Socket, nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	if r.Password != "" {
		if _, err := conn.Do("AUTH", r.Password); err != nil {
			return err
		}
	}
	reply, err := conn.Do("PING")
	if strings.HasPrefix(reply, "-LOADING") {
		return fmt.Errorf("PING: %s", reply)
	}
	return err
}

// Options are those of Client, for making another.
func (r *Redis) Options() *redis.Options { return clientOptions(r.Addr, r.Password, r.tls) }

// URL is the server as the proxy's --redis flag takes it.
func (r *Redis) URL() string {
	u := url.URL{Scheme: "redis", Host: r.Addr}
	if r.tls != nil {
		u.Scheme = "rediss"
	}
	if r.Password != "" {
		u.User = url.UserPassword("", r.Password)
	}
	return u.String()
}

// Close closes Client, kills the server and removes its folder.
func (r *Redis) Close() {
	r.Client.Close()
	r.Process.Close()
}

func clientOptions(addr, password string, config *tls.Config) *redis.Options {
	return &redis.Options{
		Network: network(addr), Addr: addr, Password: password, TLSConfig: config,
		Protocol: 2, MaxRetries: -1, DisableIdentity: true, ReadTimeout: patience, PoolSize: 64,
	}
}

func optional[T any](values []T) (value T) {
	if len(values) > 0 {
		value = values[0]
	}
	return value
}
