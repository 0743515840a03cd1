package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"time"
)

// healthCommand is the health check of an image that has no shell and no curl.
type healthCommand struct {
	Metrics string `default:"127.0.0.1:9380" placeholder:"ADDRESS" help:"The --metrics address of the running proxy (default: ${default})."`
}

func (c *healthCommand) Run() error {
	// An address such as ":9380" dials this host. The transport of our own ignores HTTP_PROXY.
	client := http.Client{Timeout: 3 * time.Second, Transport: &http.Transport{}}
	response, err := client.Get("http://" + c.Metrics + "/readyz")
	if err != nil {
		return fmt.Errorf("no proxy answers: %w", err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 4096))
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", response.Status, bytes.TrimSpace(body))
	}
	_, err = fmt.Println("ready")
	return err
}
