package upstream

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Kind is the way in which Redis is deployed.
type Kind string

// The kinds of topology. All but Single are spelled so in a URL's scheme.
const (
	Single   Kind = "single"
	Sentinel Kind = "sentinel"
	Cluster  Kind = "cluster"
	Shards   Kind = "shards"
)

// access is how to connect to a server and sign in.
type access struct {
	network        string
	user, password string
	tls            *tls.Config
}

// target is what Options mean.
type target struct {
	access
	kind     Kind
	addrs    []string
	master   string // the name that the sentinels know
	settings url.Values
}

// parseTarget reads scheme://[user[:password]@]host[:port],…[/path][?settings].
// net/url takes one host only and quotes its input in errors, so it gets the
// parts one by one. Errors quote nothing that may be part of a password.
func parseTarget(options Options) (*target, error) {
	scheme, rest, _ := strings.Cut(options.URL, "://")
	t := &target{network: "tcp", tls: options.TLS}
	if err := t.setScheme(scheme); err != nil {
		return nil, err
	}
	rest, query, _ := strings.Cut(rest, "?")
	hosts, path, _ := strings.Cut(rest, "/")
	if credentials, addresses, found := strings.CutLast(hosts, "@"); found {
		if err := t.setCredentials(credentials); err != nil {
			return nil, err
		}
		hosts = addresses
	} else if t.network == "tcp" && strings.Contains(path, "@") {
		return nil, errUnescaped
	}
	t.password = cmp.Or(options.Password, t.password)
	if err := t.setSettings(query); err != nil {
		return nil, err
	}
	if t.network == "unix" {
		if hosts != "" || path == "" {
			return nil, errors.New("a socket is written unix:///absolute/path")
		}
		t.addrs = []string{"/" + path}
		return t, nil
	}
	if err := t.setAddrs(hosts); err != nil {
		return nil, err
	}
	return t, t.setPath(path)
}

var errUnescaped = errors.New("write %, / and ? in a user name or password as %25, %2F and %3F")

func (t *target) setScheme(scheme string) error {
	if scheme == "unix" {
		t.kind, t.network = Single, "unix"
		return nil
	}
	base, kind, hasKind := strings.Cut(scheme, "+")
	t.kind = Kind(cmp.Or(kind, string(Single)))
	if base != "redis" && base != "rediss" || hasKind && !slices.Contains([]Kind{Sentinel, Cluster, Shards}, t.kind) {
		return errors.New("it must start with redis://, unix://, redis+sentinel://, redis+cluster:// or redis+shards:// (rediss for TLS)")
	}
	if base == "rediss" && t.tls == nil {
		t.tls = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	return nil
}

func (t *target) setCredentials(userinfo string) error {
	user, password, _ := strings.Cut(userinfo, ":")
	var userErr, passwordErr error
	t.user, userErr = url.PathUnescape(user)
	t.password, passwordErr = url.PathUnescape(password)
	if userErr != nil || passwordErr != nil {
		return errUnescaped
	}
	return nil
}

func (t *target) setSettings(query string) (err error) {
	allowed := map[Kind][]string{
		Sentinel: {"sentinel_user", "sentinel_password"},
		Shards:   {"weights", "names", "tags", "jedis"},
	}[t.kind]
	if t.settings, err = url.ParseQuery(query); err != nil {
		return errors.New("the settings after ? are not percent-encoded name=value pairs")
	}
	for name := range t.settings {
		switch {
		case slices.Contains(allowed, name):
		case strings.Contains(query, "@"):
			return errUnescaped
		case allowed == nil:
			return fmt.Errorf("unknown setting %q: this form takes none", name)
		default:
			return fmt.Errorf("unknown setting %q: this form takes %s", name, strings.Join(allowed, ", "))
		}
	}
	return nil
}

func (t *target) setAddrs(hosts string) error {
	defaultPort := "6379"
	if t.kind == Sentinel {
		defaultPort = "26379"
	}
	for i, host := range strings.Split(hosts, ",") {
		u, err := url.Parse("//" + host)
		if err != nil || u.Hostname() == "" {
			return fmt.Errorf("address %d is not host or host:port", i+1)
		}
		port := cmp.Or(u.Port(), defaultPort)
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
			return fmt.Errorf("the port of address %d is not between 1 and 65535", i+1)
		}
		addr := net.JoinHostPort(u.Hostname(), port)
		if slices.Contains(t.addrs, addr) {
			return fmt.Errorf("%s is listed twice", addr)
		}
		t.addrs = append(t.addrs, addr)
	}
	if t.kind == Single && len(t.addrs) > 1 {
		return errors.New("several addresses need redis+sentinel://, redis+cluster:// or redis+shards://")
	}
	return nil
}

func (t *target) setPath(path string) (err error) {
	if t.kind == Sentinel {
		t.master, path, _ = strings.Cut(path, "/")
		if t.master, err = url.PathUnescape(t.master); err != nil || t.master == "" {
			return errors.New("the master's name must follow the sentinels: redis+sentinel://host:26379/mymaster")
		}
	}
	if path != "" && path != "0" {
		return errors.New("it takes no database: clients SELECT theirs, and rules have a db setting")
	}
	return nil
}
