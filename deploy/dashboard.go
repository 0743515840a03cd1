// Package deploy builds the Grafana dashboard, and its tests check the other files in this folder.
// The proxy does not import it.
package deploy

import (
	"fmt"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
	"github.com/grafana/grafana-foundation-sdk/go/units"
)

//go:generate go test -run TestDashboardIsCurrent -update

type panel = cog.Builder[dashboard.Panel]

type row struct {
	title  string
	panels []panel
}

// query is one PromQL expression and its legend.
type query struct{ legend, expr string }

// Dashboard is the source of grafana/readthrough.json.
//
//nolint:staticcheck // the SDK prefers its second schema, which only the newest Grafana reads
func Dashboard() (dashboard.Dashboard, error) {
	builder := dashboard.NewDashboardBuilder("readthrough").
		Uid("readthrough").
		Tags([]string{"readthrough", "redis", "mysql"}).
		Refresh("10s").
		Time("now-1h", "now").
		Tooltip(dashboard.DashboardCursorSyncCrosshair).
		WithVariable(dashboard.NewDatasourceVariableBuilder("datasource").Label("Data source").Type("prometheus")).
		WithVariable(dashboard.NewQueryVariableBuilder("instance").
			Label("Instance").
			Datasource(datasource()).
			Query(dashboard.StringOrMap{String: new("label_values(readthrough_build_info, instance)")}).
			Refresh(dashboard.VariableRefreshOnTimeRangeChanged).
			Multi(true).
			IncludeAll(true).
			AllValue(".*"))
	for _, row := range []row{overview(), rules(), latency(), hotCache(), freshness(), trouble(), resources()} {
		builder.WithRow(dashboard.NewRowBuilder(row.title))
		for _, panel := range row.panels {
			builder.WithPanel(panel)
		}
	}
	return builder.Build()
}

func overview() row {
	saved := "clamp_min(" + rate("lookups_total", "", `result!="error"`) + " - " + rate("mysql_queries_total", "") + ", 0)"
	return row{"Overview", []panel{
		figure("Hit rate", "Reads of mapped keys that were answered without waiting for MySQL.", units.PercentUnit, hitRate("")),
		figure("MySQL queries saved", "Reads of mapped keys, less the SELECTs sent for them.", units.OpsPerSecond, saved),
		figure("Commands", "All commands from clients, mapped or not.", units.OpsPerSecond, rate("commands_total", "")),
		health("Redis", "min("+series("redis_up")+")"),
		health("MySQL", "min("+series("mysql_up")+")"),
		figure("Binlog lag", "How far the feed is behind MySQL.", units.Seconds, orZero("max("+series("binlog_lag_seconds")+")")),
	}}
}

func rules() row {
	return row{"Rules", []panel{
		graph("Hit rate by rule", units.PercentUnit, query{"{{rule}}", hitRate("rule")}).Max(1),
		graph("Lookups", units.OpsPerSecond, query{"{{result}}", rate("lookups_total", "result")},
			query{"no such row", rate("not_found_total", "")}, query{"refreshed ahead", rate("refreshes_total", "")}),
		graph("SELECTs by rule", units.OpsPerSecond, query{"{{rule}}", rate("mysql_queries_total", "rule")}),
	}}
}

func latency() row {
	return row{"Latency", []panel{
		graph("Command latency", units.Seconds, percentiles("command_duration_seconds")...),
		graph("Load latency", units.Seconds, percentiles("load_duration_seconds")...),
		graph("Keys in a load", units.Short, query{"mean", rate("load_batch_size_sum", "") + " / " + rate("load_batch_size_count", "")}),
	}}
}

func hotCache() row {
	return row{"Hot cache", []panel{
		graph("Hits answered from memory", units.PercentUnit,
			query{"{{rule}}", rate("hot_cache_hits_total", "rule") + " / " + rate("lookups_total", "rule", `result="hit"`)}).Max(1),
		graph("Hot cache size", units.BytesIEC, query{"{{instance}}", series("hot_cache_bytes")}),
		graph("Hot cache drops", units.OpsPerSecond, query{"keys", rate("hot_cache_invalidations_total", "")},
			query{"whole cache", rate("hot_cache_resets_total", "")}),
	}}
}

func freshness() row {
	return row{"Freshness", []panel{
		graph("Binlog lag by instance", units.Seconds, query{"{{instance}}", orZero(series("binlog_lag_seconds"))}),
		graph("Dropped for row changes", units.OpsPerSecond, query{"keys", orZero(rate("invalidated_keys_total", ""))},
			query{"sweeps of a whole rule", orZero(rate("sweeps_total", ""))}),
		graph("Shadow comparisons", units.OpsPerSecond, query{"{{result}}", rate("shadow_comparisons_total", "result")}),
	}}
}

func trouble() row {
	return row{"Errors", []panel{
		graph("Failed lookups by rule", units.OpsPerSecond, query{"{{rule}}", rate("lookups_total", "rule", `result="error"`)}),
		graph("Other trouble", units.OpsPerSecond,
			query{"refused at a limit", orZero(rate("refused_total", ""))},
			query{"loaded but not stored", rate("unstored_total", "")},
			query{"near misses", rate("near_misses_total", "")},
			query{"failed reloads", rate("reloads_total", "", `result="error"`)},
			query{"panics", rate("panics_total", "")}),
		graph("Jobs", units.OpsPerSecond, query{"runs", orZero(rate("job_runs_total", ""))},
			query{"failures", orZero(rate("job_failures_total", ""))}),
	}}
}

func resources() row {
	// Other programs export process_ metrics too.
	ours := " and on (job, instance) " + series("build_info")
	return row{"Resources", []panel{
		graph("Connections", units.Short, query{"clients", "sum(" + series("clients") + ")"},
			query{"lanes", "sum(" + series("lanes") + ")"}, query{"own connections", "sum(" + series("own_connections") + ")"}),
		graph("CPU cores", units.Short, query{"{{instance}}", "rate(process_cpu_seconds_total[$__rate_interval])" + ours}),
		graph("Memory", units.BytesIEC, query{"{{instance}}", "process_resident_memory_bytes" + ours},
			query{"{{instance}} client buffers", series("client_memory_bytes")}),
	}}
}

func series(name string, matchers ...string) string {
	return fmt.Sprintf("readthrough_%s{%s}", name, strings.Join(append(matchers, `instance=~"$instance"`), ","))
}

func rate(name, by string, matchers ...string) string {
	sum := "sum"
	if by != "" {
		sum = "sum by (" + by + ") "
	}
	return sum + "(rate(" + series(name, matchers...) + "[$__rate_interval]))"
}

func hitRate(by string) string {
	return rate("lookups_total", by, `result="hit"`) + " / " + rate("lookups_total", by)
}

// orZero is for metrics that exist only while their feature is in use.
func orZero(expr string) string { return expr + " or on () vector(0)" }

func percentiles(histogram string) (queries []query) {
	for _, p := range []int{50, 90, 99} {
		queries = append(queries, query{fmt.Sprint("p", p), fmt.Sprintf("histogram_quantile(0.%d, %s)", p, rate(histogram+"_bucket", "le"))})
	}
	return queries
}

func datasource() common.DataSourceRef {
	return common.DataSourceRef{Type: new("prometheus"), Uid: new("${datasource}")}
}

func graph(title, unit string, queries ...query) *timeseries.PanelBuilder {
	builder := timeseries.NewPanelBuilder().Title(title).Datasource(datasource()).Span(8).Height(8).
		Unit(unit).Min(0).FillOpacity(10).
		Legend(common.NewVizLegendOptionsBuilder().ShowLegend(true).DisplayMode(common.LegendDisplayModeList).Placement(common.LegendPlacementBottom)).
		Tooltip(common.NewVizTooltipOptionsBuilder().Mode(common.TooltipDisplayModeMulti).Sort(common.SortOrderDescending))
	for i, q := range queries {
		builder.WithTarget(prometheus.NewDataqueryBuilder().RefId(string(rune('A' + i))).Expr(q.expr).LegendFormat(q.legend).Range())
	}
	return builder
}

func figure(title, description, unit, expr string) *stat.PanelBuilder {
	return stat.NewPanelBuilder().Title(title).Description(description).Datasource(datasource()).Span(4).Height(4).
		Unit(unit).ColorMode(common.BigValueColorModeNone).GraphMode(common.BigValueGraphModeArea).
		ColorScheme(dashboard.NewFieldColorBuilder().Mode(dashboard.FieldColorModeIdFixed).FixedColor("blue")).
		ReduceOptions(common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"})).
		WithTarget(prometheus.NewDataqueryBuilder().RefId("A").Expr(expr).Range())
}

func health(server, expr string) *stat.PanelBuilder {
	return figure(server, "Down if any proxy cannot reach it.", units.NoUnit, expr).
		ColorMode(common.BigValueColorModeBackground).GraphMode(common.BigValueGraphModeNone).
		Mappings([]dashboard.ValueMapping{{ValueMap: &dashboard.ValueMap{
			Type: dashboard.MappingTypeValueToText,
			Options: map[string]dashboard.ValueMappingResult{
				"0": {Text: new("Down"), Color: new("red")},
				"1": {Text: new("Up"), Color: new("green")},
			},
		}}})
}
