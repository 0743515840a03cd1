package upstream

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
)

// target is what Options mean.
type target struct {
	network        string
	addrs          []string
	user, password string
	tls            *tls.Config
}

func parseTarget(options Options) (*target, error) {
	u, err := url.Parse(options.URL)
	if err != nil {
		return nil, errors.New("not a URL")
	}
	password, _ := u.User.Password()
	t := &target{network: "tcp", user: u.User.Username(), password: cmp.Or(options.Password, password), tls: options.TLS}
	t.addrs = []string{net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "6379"))}
	switch u.Scheme {
	case "redis":
	case "rediss":
		t.tls = cmp.Or(t.tls, &tls.Config{MinVersion: tls.VersionTLS12})
	case "unix":
		t.network, t.addrs = "unix", []string{u.Path}
	default:
		return nil, errors.New("unknown scheme")
	}
	return t, nil
}
