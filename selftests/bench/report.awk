# SPDX-License-Identifier: GPL-2.0
# Turns samples (DRIVER, then a line of bench.h) into two reStructuredText tables.

# Shell sort of one series.
function sort_series(series,    gap, i, j, held) {
	for (gap = int(count[series] / 2); gap; gap = int(gap / 2))
		for (i = gap + 1; i <= count[series]; i++) {
			held = values[series, i]
			for (j = i; j > gap && values[series, j - gap] > held; j -= gap)
				values[series, j] = values[series, j - gap]
			values[series, j] = held
		}
}

function quantile(series, fraction,    place, below) {
	place = 1 + (count[series] - 1) * fraction
	below = int(place)
	return values[series, below] + (place - below) * (values[series, below + 1] - values[series, below])
}

function number(value,    size) {
	size = value < 0 ? -value : value
	return sprintf(size >= 100 || !size ? "%.0f" : size >= 10 ? "%.1f" : "%.2f", value)
}

function with_unit(value, unit) {
	if (unit == "us" && value >= 1e6)
		return number(value / 1e6) " s"
	if (unit == "us" && value >= 1e3)
		return number(value / 1e3) " ms"
	return number(value) " " unit
}

function median(driver, row, quantity) {
	return quantile(driver FS row FS quantity, 0.5)
}

function has(driver, row, quantity) {
	return (driver FS row FS quantity) in count
}

# The median, and half the interquartile range: for a time, as a share of the median.
function figure(driver, row,    unit, series, spread) {
	unit = units[row]
	series = driver FS row FS unit
	if (!has(driver, row, unit))
		return "none"
	if (count[series] == 1)
		return with_unit(quantile(series, 0.5), unit)
	spread = (quantile(series, 0.75) - quantile(series, 0.25)) / 2
	spread = unit == "us" ? sprintf("%.0f%%", 100 * spread / quantile(series, 0.5)) : number(spread)
	return with_unit(quantile(series, 0.5), unit) " +-" spread
}

function ratio(row,    unit) {
	unit = units[row]
	if (unit !~ /^(us|KiB)$/ || !has("rkfd", row, unit) || !has("amdgpu", row, unit))
		return ""
	return median("amdgpu", row, unit) > 0 ? \
	       sprintf("%.2f", median("rkfd", row, unit) / median("amdgpu", row, unit)) : ""
}

function counts(row, quantity) {
	return (has("rkfd", row, quantity) ? number(median("rkfd", row, quantity)) : "none") FS \
	       (has("amdgpu", row, quantity) ? number(median("amdgpu", row, quantity)) : "none")
}

function print_cells(cells,    cell, i, line, columns) {
	columns = split(cells, cell)
	for (i = 1; i <= columns; i++)
		line = line sprintf("%-" width[i] "s  ", cell[i])
	sub(/ +$/, "", line)
	print line
}

# Prints lines 0 (the heading) to last of table, whose cells are separated by tabs.
function print_table(table, last,    cell, columns, i, line, rule) {
	split("", width)
	for (line = 0; line <= last; line++)
		for (i = columns = split(table[line], cell); i; i--)
			if (length(cell[i]) > width[i])
				width[i] = length(cell[i])
	for (i = 1; i <= columns; i++)
		rule = rule (i > 1 ? FS : "") sprintf("%" width[i] "s", "")
	gsub(/ /, "=", rule)
	print ""
	print_cells(rule)
	print_cells(table[0])
	print_cells(rule)
	for (line = 1; line <= last; line++)
		print_cells(table[line])
	print_cells(rule)
}

BEGIN { FS = "\t" }

NF == 4 {
	series = $1 FS $2 FS $3
	values[series, ++count[series]] = $4 + 0
	if ($3 != "registers" && $3 != "preemptions" && !($2 in units)) {
		units[$2] = $3
		rows[++row_count] = $2
	}
}

END {
	for (series in count)
		sort_series(series)
	figures[0] = "Operation\trkfd\tamdgpu\tRatio"
	counted[0] = "Per operation\tRegisters: rkfd\tamdgpu\tPreemptions: rkfd\tamdgpu"
	for (i = 1; i <= row_count; i++) {
		row = rows[i]
		figures[i] = row FS figure("rkfd", row) FS figure("amdgpu", row) FS ratio(row)
		if (has("rkfd", row, "registers") || has("amdgpu", row, "registers"))
			counted[++counted_rows] = row FS counts(row, "registers") FS counts(row, "preemptions")
	}
	print_table(figures, row_count)
	print_table(counted, counted_rows)
}
