// Senses and their neighbours as Gaussians in a plane, as mixtures/ellipses.py.

// The two directions in which centred points vary most, by power iteration.
function principalAxes(points) {
  return [0, 1].map(() => {
    let axis = range(DIM).map((d) => Math.sin(d + 1));
    for (let round = 0; round < 300; round++) {
      const along = points.map((point) => dot(point, axis));
      const pulled = times(along, points);
      const length = norm(pulled);
      axis = pulled.map((value) => (length > 1e-12 ? value / length : 0));
    }
    points = points.map((point) => point.map((value, d) => value - dot(point, axis) * axis[d]));
    return axis;
  });
}

// Metric scaling by SMACOF.
function keepingDistances(points, placed) {
  const distance = (a, b) => Math.hypot(...a.map((value, d) => value - b[d]));
  const wanted = points.map((a) => points.map((b) => distance(a, b)));
  for (let round = 0; round < 100; round++) {
    placed = placed.map((own, n) => [0, 1].map((d) => placed.reduce(
      (total, other, m) => total + (wanted[n][m] * (own[d] - other[d])) / (distance(own, other) || 1), 0) / placed.length));
  }
  return placed;
}

// Each of `shown` has a `cell`, and gets an ellipse.
function ellipsesOf(shown) {
  const means = shown.map(({ cell }) => [...MEANS[cell]]);
  const middle = range(DIM).map((d) => sum(means.map((mean) => mean[d])) / means.length);
  const points = means.map((mean) => mean.map((value, d) => value - middle[d]));
  const [across, up] = principalAxes(points);
  const centres = keepingDistances(points, points.map((point) => [dot(point, across), dot(point, up)]));
  return shown.map((each, n) => {
    const spread = (a, b) => dot(variancesOf(each.cell), a.map((value, d) => value * b[d]));
    const xx = spread(across, across), yy = spread(up, up), xy = spread(across, up);
    const average = (xx + yy) / 2, gap = Math.hypot((xx - yy) / 2, xy);
    return {
      ...each, x: centres[n][0], y: centres[n][1],
      rx: DATA.deviations * Math.sqrt(average + gap), ry: DATA.deviations * Math.sqrt(Math.max(0, average - gap)),
      degrees: (Math.atan2(2 * xy, xx - yy) * 90) / Math.PI,
    };
  });
}
