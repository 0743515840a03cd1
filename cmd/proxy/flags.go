package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/dustin/go-humanize"

	"readthrough/internal/source"
	"readthrough/internal/upstream"
)

// The flags here are embedded by each subcommand that needs them.

type mappingFlag struct {
	Mapping string `default:"mapping.yaml" placeholder:"FILE" help:"The mapping file (default: ${default})."`
}

type redisFlags struct {
	Redis             string `default:"redis://127.0.0.1:6379" placeholder:"URL" group:"Redis" help:"redis://user:pw@host:port, rediss://, unix://, redis+sentinel://h1:p,h2:p/master, redis+cluster://h1:p,h2:p or redis+shards://h1:p,h2:p (default: ${default})."`
	RedisPasswordFile string `placeholder:"FILE" group:"Redis" help:"Read the proxy's own Redis password from a file."`
	RedisCA           string `name:"redis-ca" placeholder:"FILE" group:"Redis" help:"Use TLS, and trust these certificates."`
	RedisCert         string `placeholder:"FILE" and:"redis-cert" group:"Redis" help:"Client certificate."`
	RedisKey          string `placeholder:"FILE" and:"redis-cert" group:"Redis" help:"Its private key."`
}

func (f *redisFlags) openRedis(ctx context.Context) (*upstream.Topology, error) {
	password, err := readSecret(f.RedisPasswordFile)
	if err != nil {
		return nil, err
	}
	config, err := loadTLS(f.RedisCA, f.RedisCert, f.RedisKey)
	if err != nil {
		return nil, fmt.Errorf("TLS towards Redis: %w", err)
	}
	return upstream.Open(ctx, upstream.Options{URL: f.Redis, Password: password, TLS: config})
}

type mysqlFlags struct {
	MySQL             string `name:"mysql" placeholder:"DSN" group:"MySQL" help:"user:pw@tcp(host:port)/db or mysql://user:pw@host:port/db."`
	MySQLPasswordFile string `name:"mysql-password-file" placeholder:"FILE" group:"MySQL" help:"Read the MySQL password from a file."`
	MySQLCA           string `name:"mysql-ca" placeholder:"FILE" group:"MySQL" help:"Use TLS, and trust these certificates."`
	MySQLCert         string `name:"mysql-cert" placeholder:"FILE" and:"mysql-cert" group:"MySQL" help:"Client certificate."`
	MySQLKey          string `name:"mysql-key" placeholder:"FILE" and:"mysql-cert" group:"MySQL" help:"Its private key."`
	MySQLConnections  int    `name:"mysql-connections" default:"16" group:"MySQL" help:"Most connections for loads. One rule may use half of them."`
}

var errNoMySQL = errors.New("say where MySQL is, with --mysql or READTHROUGH_MYSQL: for example 'app:secret@tcp(127.0.0.1:3306)/shop'")

func (f *mysqlFlags) openMySQL() (*source.DB, error) {
	if f.MySQL == "" {
		return nil, errNoMySQL
	}
	if f.MySQLConnections < 1 {
		return nil, errors.New("--mysql-connections must be at least 1")
	}
	password, err := readSecret(f.MySQLPasswordFile)
	if err != nil {
		return nil, err
	}
	config, err := loadTLS(f.MySQLCA, f.MySQLCert, f.MySQLKey)
	if err != nil {
		return nil, fmt.Errorf("TLS towards MySQL: %w", err)
	}
	return source.Open(source.Options{DSN: f.MySQL, Password: password, TLS: config, MaxConnections: f.MySQLConnections})
}

func readSecret(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	secret, err := os.ReadFile(path)
	return strings.TrimRight(string(secret), "\r\n"), err
}

// loadTLS gives nil when no file is named.
func loadTLS(authorities, certificate, key string) (*tls.Config, error) {
	if authorities == "" && certificate == "" {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if authorities != "" {
		pem, err := os.ReadFile(authorities)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", authorities)
		}
	}
	if certificate != "" {
		pair, err := tls.LoadX509KeyPair(certificate, key)
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// byteSize is a flag such as 64MiB.
type byteSize int

func (b *byteSize) UnmarshalText(text []byte) error {
	size, err := humanize.ParseBytes(string(text))
	if err != nil {
		return fmt.Errorf("%q is not a size such as 64MiB", text)
	}
	*b = byteSize(min(size, 1<<50))
	return nil
}
