//go:build deploy

package deploy

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"readthrough/internal/testenv"
	"readthrough/metrics"
)

var screenshot = flag.String("screenshot", "", "save the status page as this PNG `file`")

// tab is a page in headless Chromium.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, url string) tab {
	chromium, err := testenv.Find("chromium", "chromium-browser", "google-chrome")
	require.NoError(t, err)
	ctx, closeBrowser := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium), chromedp.DisableGPU, chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true))...)
	t.Cleanup(closeBrowser)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	require.NoError(t, chromedp.Do(ctx, chromedp.EmulateViewport(1200, 570), chromedp.Navigate(url)))
	return tab{t, ctx}
}

// await waits for a JavaScript expression to have a value.
func (b tab) await(expression string, want any) {
	b.t.Helper()
	require.EventuallyWithT(b.t, func(c *assert.CollectT) {
		got, err := chromedp.Run(b.ctx, chromedp.Evaluate[any](expression))
		require.NoError(c, err)
		require.Equal(c, want, got, expression)
	}, patience, 50*time.Millisecond)
}

func (b tab) awaitText(selector, want string) {
	b.t.Helper()
	b.await(fmt.Sprintf("document.querySelector(%q).innerText", selector), want)
}

func TestStatusPage(t *testing.T) {
	t.Parallel()
	shop := newShop(t)
	page := openTab(t, "http://"+shop.proxy.MetricsAddr)
	page.awaitText("#state", "Ready")
	page.awaitText("#redis strong", "Up")
	page.awaitText("#mysql strong", "Up")
	page.awaitText("#feed strong", "Following")
	page.awaitText("#hit-rate strong", "–")

	// The page follows the traffic without being loaded again.
	for round := 1; round <= 3; round++ {
		shop.read(t, 100)
		page.awaitText("#rules tr:nth-child(2) .hits", fmt.Sprint(300*round))
	}
	page.await(`[...document.querySelectorAll("#rules :is(.name, .overall, .misses)")].map(cell => cell.innerText)`,
		[]any{"email", "0.0%", "300", "member", "75.0%", "300"})
	page.awaitText("#hit-rate strong", "60.0%")
	page.await(`document.querySelector("#rules path").getAttribute("d").startsWith("M")`, true)
	page.await(`performance.getEntriesByType("resource").every(asset => asset.name.startsWith(location.origin))`, true)
	page.await(`getComputedStyle(document.querySelector(".cards")).display`, "grid")
	if *screenshot != "" {
		png, err := chromedp.Run(page.ctx, chromedp.FullScreenshot(100))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(*screenshot, png, 0o644))
	}

	shop.mysql.Kill()
	page.await(`document.querySelector("#mysql").dataset.tone`, "bad")
	page.awaitText("#state", "Ready")
	shop.redis.Kill()
	page.awaitText("#redis strong", "Down")
	page.awaitText("#state", "Not ready")
	shop.proxy.Kill()
	page.awaitText("#state", "Unreachable")
}

func TestStatusPageShowsNamesAsText(t *testing.T) {
	t.Parallel()
	const name = `<b>bold</b> & "quoted"`
	m := metrics.New(name)
	server := httptest.NewServer(m.Handler(func() error { return errors.New(name) }))
	t.Cleanup(server.Close)
	page := openTab(t, server.URL)
	page.awaitText("#mysql strong", "Not used")
	page.await(`document.querySelector("#no-rules").hidden`, false)

	m.Rule(name).ShadowMismatches.Inc()
	page.awaitText("#rules .name", name)
	page.awaitText("#rules .note", "shadow: 1 of 1 differ")
	page.awaitText("#problem", name)
	page.await(`document.querySelector("b") === null`, true)
}
