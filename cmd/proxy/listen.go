package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"
)

type listenFlags struct {
	Listen      string `default:"127.0.0.1:6380" placeholder:"ADDRESS" group:"Clients" help:"host:port, or unix:///path (default: ${default})."`
	TLSCert     string `name:"tls-cert" placeholder:"FILE" and:"tls" group:"Clients" help:"Serve TLS with this certificate."`
	TLSKey      string `name:"tls-key" placeholder:"FILE" and:"tls" group:"Clients" help:"Its private key."`
	TLSClientCA string `name:"tls-client-ca" placeholder:"FILE" group:"Clients" help:"Require client certificates signed by these authorities."`
}

func (f *listenFlags) listen(ctx context.Context) (net.Listener, error) {
	if f.TLSClientCA != "" && f.TLSCert == "" {
		return nil, errors.New("--tls-client-ca needs --tls-cert and --tls-key")
	}
	config, err := loadTLS(f.TLSClientCA, f.TLSCert, f.TLSKey)
	if err != nil {
		return nil, fmt.Errorf("TLS towards clients: %w", err)
	}
	network, address := "tcp", f.Listen
	if path, ok := strings.CutPrefix(address, "unix://"); ok {
		network, address = "unix", path
		removeDeadSocket(ctx, path)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, network, address)
	if err != nil || config == nil {
		return listener, err
	}
	if config.ClientCAs = config.RootCAs; config.ClientCAs != nil {
		config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return tls.NewListener(listener, config), nil
}

// removeDeadSocket removes what a killed proxy left behind, and nothing else.
func removeDeadSocket(ctx context.Context, path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	if conn, err := new(net.Dialer).DialContext(ctx, "unix", path); err == nil {
		_ = conn.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		_ = os.Remove(path)
	}
}
