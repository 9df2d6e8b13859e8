// The choice of theme, process and device.

const run = readData("run");
const processes = run.processes.map(([name, host, pid, order, verdict, steps, rate, peak], i) => {
  const id = `lanes-${i}`;
  return { name, host, pid, order, verdict, steps, rate, peak, id, isDrawn: document.getElementById(id) != null };
});

function addThemeButton() {
  const { dataset } = document.documentElement;
  const isDark = () => (dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches);
  const onclick = () => (dataset.theme = isDark() ? "light" : "dark");
  document.querySelector("header").append(html("button", { class: "plain", id: "theme", onclick }, "Light / dark"));
}

function showLane(lane) {
  showCourse(lane);
  showPeak(lane);
  showHolders(lane);
}

function addChoice(drawn) {
  const devices = html("div");
  const label = (process) => `${process.name}${process.rate ? `, growing by ${bytes(process.rate)} a step` : ""}`;
  const listed = [...drawn].sort((a, b) => a.order - b.order);
  const select = html("select", { onchange: () => choose(listed[select.selectedIndex]) },
    listed.map((process) => html("option", {}, label(process))));
  function choose(process) {
    const lanes = readData(process.id);
    const main = Math.max(0, lanes.findIndex((lane) => lane.isMain));
    const names = lanes.map((lane) => lane.name);
    select.selectedIndex = listed.indexOf(process);
    replace(devices, lanes.length > 1 && switcher("Device", names, main, (i) => showLane(lanes[i])));
    document.getElementById("choice").hidden = drawn.length < 2 && lanes.length < 2;
    showLane(lanes[main]);
  }
  showSection("choice", drawn.length > 1 && html("label", {}, run.isSnapshot ? "Device " : "Process ", select), devices);
  choose(drawn[0]);
  if (run.isSnapshot) return;
  showProcesses(processes, (process) => {
    choose(process);
    document.getElementById("verdict").scrollIntoView();
    select.focus();
  });
}

addThemeButton();
if (processes.some((process) => process.isDrawn)) addChoice(processes.filter((process) => process.isDrawn));
