// The colours of base.css for drawing on a canvas, and the scales that are painted on the track.

const style = getComputedStyle(document.documentElement);
export const colour = Object.fromEntries(
  ["night", "text", "muted", "machine", "human", "good", "bad"].map((name) => [name, style.getPropertyValue(`--${name}`)]),
);

/** A function from 0..1 to a colour, with the same scale as a CSS gradient in its `gradient`. */
function scale(...stops) {
  const at = (share) => {
    const place = Math.min(Math.max(share, 0), 1) * (stops.length - 1);
    const below = Math.min(Math.floor(place), stops.length - 2);
    const mixed = stops[below].map((from, channel) => from + (stops[below + 1][channel] - from) * (place - below));
    return `rgb(${mixed.map(Math.round)})`;
  };
  return Object.assign(at, { gradient: `linear-gradient(90deg, ${stops.map((stop) => `rgb(${stop})`)})` });
}

export const heat = scale([72, 84, 255], [46, 224, 245], [255, 232, 84], [255, 150, 40], [255, 70, 70]);
export const danger = scale([62, 84, 122], [255, 182, 39], [255, 52, 82]);
export const gainToLoss = scale([62, 230, 139], [120, 134, 160], [255, 62, 86]);
