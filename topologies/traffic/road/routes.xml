<routes>
    <vType id="car" vClass="passenger"/>
    <route id="through" edges="entry approach site exit"/>
    <!-- Random arrivals, 1.3 a second: 4,680 cars an hour, which three lanes carry and two do not. -->
    <flow id="cars" type="car" route="through" begin="0" end="1000000" period="exp(1.3)"
          departLane="free" departSpeed="avg"/>
</routes>
