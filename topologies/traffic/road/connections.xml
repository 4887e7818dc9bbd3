<!-- No lane leads onto the shoulder: drivers change to it. -->
<connections>
    <connection from="entry" to="approach" fromLane="0" toLane="1"/>
    <connection from="entry" to="approach" fromLane="1" toLane="2"/>
    <connection from="entry" to="approach" fromLane="2" toLane="3"/>
</connections>
