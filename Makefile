VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PREFIX ?= $(if $(filter 0,$(shell id -u)),/usr/local,$(HOME)/.local)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.16.0

# Static, and with the time zone database inside, so the binary needs nothing of its host.
GO_BUILD = CGO_ENABLED=0 go build -trimpath -tags timetzdata -ldflags '-s -w -X main.version=$(VERSION)'
# The race detector needs a C compiler, without which Go turns cgo off.
RACE ?= $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)
# Build tags of the tests that need more than Go and the servers.
TAGS = clients,deploy,soak,mutants

.PHONY: build install dist demo test test-clients test-deploy test-freshness soak lint conformance bench servers clean

build:
	$(GO_BUILD) -o bin/readthrough ./cmd/proxy

install: build
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install -m 755 bin/readthrough '$(DESTDIR)$(PREFIX)/bin/readthrough'

dist:
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*}; arch=$${platform#*/}; name=readthrough_$(VERSION)_$${os}_$$arch; \
		GOOS=$$os GOARCH=$$arch $(GO_BUILD) -o dist/$$name/readthrough ./cmd/proxy; \
		cp LICENSE README.md mapping.yaml dist/$$name; \
		tar -C dist -czf dist/$$name.tar.gz $$name; \
		rm -r dist/$$name; \
	done
	cd dist && $(if $(filter Darwin,$(shell uname)),shasum -a 256,sha256sum) *.tar.gz > SHA256SUMS

demo: servers build
	@$(GO_BUILD) -o bin/demo ./examples/demo
	@bin/demo

test: servers
	go test $(RACE) -timeout 20m $(ARGS) ./...

test-clients:
	@scripts/need.sh redis mysql java maven node python
	go test -tags clients -count 1 $(ARGS) ./e2e/clients
	go test -tags clients -count 1 -run Jedis $(ARGS) ./e2e/topology

test-deploy:
	@scripts/need.sh redis mysql prometheus chromium
	go test -tags deploy -count 1 ./deploy $(ARGS)

test-freshness: servers
	go test -tags mutants -v -timeout 1h -run FailsWithout ./e2e/freshness ./e2e/hot
	go test -v -timeout 1h -run "TestConvergence/single" ./e2e/freshness -operations 1000000 $(ARGS)

soak: servers
	go test -tags soak -count 1 -v -timeout 2h -run 'Soak|Million' ./e2e/faults $(ARGS)

lint:
	go vet -tags $(TAGS) ./...
	$(GOLANGCI_LINT) run --build-tags $(TAGS)

conformance: bin/redis-source
	@scripts/need.sh redis tcl
	go run ./e2e/conformance -source bin/redis-source $(ARGS)

bin/redis-source:
	scripts/fetch-redis-source.sh $@

bench: build
	@scripts/need.sh redis mysql twemproxy haproxy
	go run ./bench -proxy bin/readthrough $(ARGS)

servers:
	@scripts/need.sh redis mysql

clean:
	rm -rf bin dist
